"""Resolve a recipe, tokenize the corpus and initialize the network, before training starts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import torch

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.sequence_packing import PACKING_CLASSES, SequencePacking
from textlathe.data.corpus.token_stream import TokenStream, tokenize_corpus
from textlathe.data.tokenization.training import TokenizerCache, train_tokenizer
from textlathe.errors import InputError
from textlathe.lm import planner
from textlathe.lm.cost_model import DecoderCostModel
from textlathe.lm.options import LMOptions
from textlathe.lm.recipe import LMRecipe
from textlathe.lm.splits import CorpusSplit, adapt_data_config, split_corpus
from textlathe.nn.decoders.base import Decoder, TiedDecoder
from textlathe.nn.decoders.gpt import GPT, GPTConfig
from textlathe.nn.decoders.gpt_initialization import initialize_gpt
from textlathe.nn.decoders.serialization import load_pretrained_decoder
from textlathe.nn.window import WindowModelConfig
from textlathe.nn.window_models import get_window_model_class
from textlathe.runs.context import RunContext
from textlathe.runs.results import HoldoutSummary
from textlathe.runtime import hub
from textlathe.runtime.device import DeviceContext, choose_device
from textlathe.runtime.formatting import format_bytes
from textlathe.runtime.throughput import get_nominal_costs, measure_operation_costs
from textlathe.runtime.time_budget import TimeBudget

_MIN_CORPUS_BYTES = 500
_FINALIZATION_SECONDS = 1.5  # to generate samples, and to write the model and its report
# The default limits on the sequence length for a base model, whose context can be far longer.
_MAX_CPU_SEQUENCE_LENGTH = 256
_MAX_GPU_SEQUENCE_LENGTH = 1024


@dataclass(frozen=True, kw_only=True)
class TrainingSetup:
    """A complete recipe, with the untrained network and the tokens that it leads to."""

    recipe: LMRecipe
    device: DeviceContext
    network: Decoder
    packing: SequencePacking
    training: TokenStream
    validation: TokenStream
    holdout: HoldoutSummary | None  # None if the user supplied the validation text
    cost_model: DecoderCostModel

    @property
    def uses_sampled_softmax(self) -> bool:
        return bool(self.recipe.softmax_samples) and isinstance(self.network, TiedDecoder)


class _TokenStreams(NamedTuple):
    training: TokenStream
    validation: TokenStream
    holdout: HoldoutSummary | None


class TrainingSetupBuilder:
    """Build a TrainingSetup from a recipe, or from the planner if there is none.

    The planner works in phases (data and tokenizer, model, training), because each needs the
    outcome of the previous one. The user's overrides are applied again after every phase.

    Args:
        corpus: The training text.
        validation: The validation text, or None to hold out part of corpus.
        options: The user's options.
        context: The run's time budget and logger.
        resolved_recipe: The complete recipe of a resumed run or of the main process. It replaces
            the recipe and the overrides of options.
        tokenizer_cache: Tokenizers that earlier runs of a sweep have trained.
    """

    def __init__(
        self,
        corpus: Corpus,
        validation: Corpus | None,
        options: LMOptions,
        context: RunContext,
        *,
        resolved_recipe: LMRecipe | None,
        tokenizer_cache: TokenizerCache | None,
    ) -> None:
        self._corpus = corpus
        self._validation = validation
        self._budget = context.budget
        self._logger = context.logger
        self._tokenizer_cache = tokenizer_cache

        recipe = resolved_recipe
        self._overrides: dict[str, Any] = {}
        if resolved_recipe is None:
            recipe = LMRecipe.read(options.recipe) if options.recipe else None
            self._overrides = _prepare_overrides(options.overrides)
        self._uses_planner = recipe is None
        if self._uses_planner and "model.kind" in self._overrides:
            raise InputError("The setting model.kind needs a recipe, such as --recipe window-mlp.")
        self._recipe = (recipe or LMRecipe()).with_overrides(self._overrides)

        self._device = choose_device(options.device)
        # Nominal costs make a plan without a time budget the same on every run.
        if self._uses_planner and self._budget.total_seconds is None:
            self._operation_costs = get_nominal_costs(self._device)
        else:
            self._operation_costs = measure_operation_costs(self._device)

    def build(self) -> TrainingSetup:
        corpus = self._corpus
        if corpus.byte_count < _MIN_CORPUS_BYTES:
            raise InputError(
                f"{corpus.name} has {format_bytes(corpus.byte_count)}, and training needs at least "
                f"{_MIN_CORPUS_BYTES}. In Python, a string is a text; pass a file as a "
                "pathlib.Path."
            )
        self._recipe = self._recipe.replace(data=adapt_data_config(corpus, self._recipe.data))
        with self._device.fork_rng(self._recipe.seed):
            if isinstance(self._recipe.model, WindowModelConfig):
                return self._build_window_model(self._recipe.model)
            if self._recipe.base is None:
                return self._build_new_gpt()
            return self._build_from_base(
                hub.join_revision(self._recipe.base, self._recipe.revision)
            )

    def _build_window_model(self, config: WindowModelConfig) -> TrainingSetup:
        packing, streams = self._train_tokenizer_and_tokenize()
        network = get_window_model_class(config.kind)(config, len(packing.tokenizer))
        self._device = self._device.with_precision(network.precision)
        cost_model = DecoderCostModel.from_network(network, self._operation_costs, 1)
        return self._create_setup(network, packing, streams, cost_model)

    def _build_new_gpt(self) -> TrainingSetup:
        self._apply_plan(
            planner.plan_data_and_tokenizer(
                self._recipe, self._build_planning_context(), self._corpus.byte_count
            )
        )
        packing, streams = self._train_tokenizer_and_tokenize()
        tokenizer = packing.tokenizer

        config = planner.select_model_config(
            self._recipe, self._build_planning_context(), len(streams.training.ids), len(tokenizer)
        )
        if "model.width" in self._overrides:  # the head count and feed-forward size depend on it
            config = planner.build_model_config(
                config.layers, self._recipe.model.width, self._recipe.data
            )
        self._apply_plan(self._recipe.replace(model=config))

        sequence_length = self._get_sequence_length(self._gpt_config.context)
        packing = replace(packing, context_length=sequence_length)
        cost_model = planner.create_cost_model(
            self._gpt_config, self._build_planning_context(), len(tokenizer), packing.target_length
        )
        self._plan_training(cost_model, streams)

        token_counts = torch.as_tensor(streams.training.count_tokens(len(tokenizer)))
        pad_id = tokenizer.get_special_id("pad") if "pad" in tokenizer.special_tokens else None
        network = initialize_gpt(self._gpt_config, token_counts, pad_id)
        return self._create_setup(network, packing, streams, cost_model)

    def _build_from_base(self, base: str) -> TrainingSetup:
        with hub.guard_download(base, self._budget):
            network, base_packing = load_pretrained_decoder(base)
        max_length = _MAX_CPU_SEQUENCE_LENGTH if self._device.is_cpu else _MAX_GPU_SEQUENCE_LENGTH
        data_config = self._recipe.data.replace(
            protocol=base_packing.name, window=min(base_packing.context_length, max_length)
        )
        self._apply_plan(self._recipe.replace(data=data_config))
        sequence_length = self._get_sequence_length(network.context_length)
        packing_class = PACKING_CLASSES[self._recipe.data.protocol]
        packing = packing_class(base_packing.tokenizer, sequence_length)

        cost_model = DecoderCostModel.from_network(
            network, self._operation_costs, packing.target_length
        )
        # Only textlathe's default GPT has induction-head initialization.
        is_native_gpt = isinstance(network, GPT) and network.config.start == "copying"
        planned_recipe = planner.plan_continuation(
            self._recipe,
            self._build_planning_context(),
            cost_model,
            self._corpus.byte_count,
            is_native_gpt,
        )
        self._apply_plan(planned_recipe)
        split = split_corpus(self._corpus, self._validation, self._recipe.data)
        streams = self._tokenize(split, packing)
        self._plan_training(cost_model, streams)
        network.set_dropout(self._gpt_config.dropout)
        self._recipe = self._recipe.replace(revision=hub.find_cached_revision(base))
        return self._create_setup(network, packing, streams, cost_model)

    def _create_setup(
        self,
        network: Decoder,
        packing: SequencePacking,
        streams: _TokenStreams,
        cost_model: DecoderCostModel,
    ) -> TrainingSetup:
        return TrainingSetup(
            recipe=self._recipe,
            device=self._device,
            network=network,
            packing=packing,
            training=streams.training,
            validation=streams.validation,
            holdout=streams.holdout,
            cost_model=cost_model,
        )

    @property
    def _gpt_config(self) -> GPTConfig:
        return cast(GPTConfig, self._recipe.model)

    def _build_planning_context(self) -> planner.LMPlanningContext:
        """Return the planner's inputs, with the time that remains at this moment."""
        is_timed = self._budget.total_seconds is not None
        if is_timed:
            seconds = get_training_seconds(self._budget)
        else:
            seconds = planner.get_default_budget(self._corpus.byte_count)
        return planner.LMPlanningContext(
            operation_costs=self._operation_costs,
            is_cpu=self._device.is_cpu,
            is_timed=is_timed,
            budget_seconds=max(seconds, 1),
            overridden_keys=frozenset(self._overrides),
        )

    def _apply_plan(self, planned_recipe: LMRecipe) -> None:
        """Adopt the outcome of a planning phase, unless the run follows a given recipe."""
        if self._uses_planner:
            self._recipe = planned_recipe.with_overrides(self._overrides)

    def _plan_training(self, cost_model: DecoderCostModel, streams: _TokenStreams) -> None:
        planned_recipe = planner.plan_training(
            self._recipe,
            self._build_planning_context(),
            cost_model,
            len(streams.training.ids),
            len(streams.validation.ids),
        )
        self._apply_plan(planned_recipe)

    def _get_sequence_length(self, context_length: int) -> int:
        sequence_length = self._recipe.data.window or context_length
        if sequence_length > context_length:
            raise InputError(
                f"data.window={sequence_length} exceeds the model's context length of "
                f"{context_length} tokens."
            )
        return sequence_length

    def _train_tokenizer_and_tokenize(self) -> tuple[SequencePacking, _TokenStreams]:
        recipe = self._recipe
        split = split_corpus(self._corpus, self._validation, recipe.data)
        tokenizer = train_tokenizer(split.training, recipe.tokenizer, self._tokenizer_cache)
        packing = PACKING_CLASSES[recipe.data.protocol](tokenizer, recipe.model.context)
        return packing, self._tokenize(split, packing)

    def _tokenize(self, split: CorpusSplit, packing: SequencePacking) -> _TokenStreams:
        training = split.training
        max_bytes = self._recipe.data.most_bytes
        if max_bytes and max_bytes < training.byte_count:
            self._logger.log_warning(
                f"This run is too short to read all {format_bytes(training.byte_count)}. It trains "
                f"on a random sample of {format_bytes(max_bytes)} (the setting data.most_bytes)."
            )
            training = training.sample(max_bytes)

        max_tokens = self._recipe.data.document_tokens
        with self._logger.open_progress_bar("tokenizing", "kB") as progress:
            training_stream = tokenize_corpus(
                training, packing, max_document_tokens=max_tokens, progress=progress
            )
        # byte_count includes one terminator for each document.
        text_bytes = training.byte_count - training.document_count
        if max_tokens and training_stream.text_byte_count < text_bytes:
            self._logger.log_warning(
                f"Documents are truncated at {max_tokens:,} tokens, which leaves "
                f"{format_bytes(training_stream.text_byte_count)} of "
                f"{format_bytes(training.byte_count)} to train on. "
                "Pass --set data.document_tokens=0 to keep whole documents."
            )
        # Held-out documents are truncated too, but a validation corpus is scored whole.
        max_validation_tokens = max_tokens if self._validation is None else 0
        validation_stream = tokenize_corpus(
            split.validation, packing, max_document_tokens=max_validation_tokens
        )
        return _TokenStreams(training_stream, validation_stream, split.holdout)


def get_training_seconds(budget: TimeBudget) -> float:
    """Return the remaining time, less what the run needs after its last step."""
    return budget.remaining_seconds - _FINALIZATION_SECONDS


def _prepare_overrides(overrides: dict[str, Any]) -> dict[str, Any]:
    """Reject the overrides that a base model rules out, and add those that others imply."""
    if overrides.get("base"):
        for key in overrides:
            if key.startswith(("model.", "tokenizer.")) and key != "model.dropout":
                raise InputError(f"A model given with --from keeps its own {key}.")
        overrides = {"revision": None} | overrides  # A recipe's revision is that of its own base.
    # The planner sets training.steps, which would take precedence over the user's epochs.
    if "training.epochs" in overrides:
        return {"training.steps": None} | overrides
    return overrides
