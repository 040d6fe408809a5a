"""A trained language model: generation, evaluation, inspection, saving and loading."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, overload

from numpy.random import Generator
from tokenizers.decoders import DecodeStream

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.corpus.sequence_packing import SequencePacking
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.errors import InputError
from textlathe.generation.decoding import create_prompt_rngs, generate_tokens
from textlathe.generation.inspection import inspect_network
from textlathe.generation.perplexity import evaluate_perplexity
from textlathe.generation.results import InspectionResult
from textlathe.generation.sampling import SamplingConfig
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.decoders.serialization import find_decoder_directory, load_decoder, save_decoder
from textlathe.nn.decoders.weight_prepacking import OutputProjection, prepare_for_generation
from textlathe.runs.results import PerplexityResult
from textlathe.runtime.console import ProgressCallback, ProgressLogger, ignore_progress
from textlathe.runtime.device import DeviceContext
from textlathe.storage.artifacts import read_artifacts, write_artifacts
from textlathe.storage.checksums import build_file_records
from textlathe.storage.layout import MEMBERS_DIRECTORY, StrPath
from textlathe.storage.manifest import FORMAT_VERSION, LanguageModelManifest
from textlathe.storage.model_directory import (
    open_model_directory,
    stage_model_directory,
    write_manifest,
)

_PROMPT_BATCH_SIZE = 32
_MAX_INSPECTED_BYTES = 100_000  # the size of the corpus sample that `inspect` tokenizes
_MEMBER_NAME = "gpt"  # for every architecture


@dataclass(repr=False, eq=False)
class TrainedLanguageModel:
    """A trained language model, as `load` returns it and `LanguageModel.model_` holds it.

    Its public interface is `generate`, `stream`, `evaluate`, `inspect` and `save`.

    Attributes:
        network: The decoder.
        packing: The tokenizer, and how documents are packed into sequences.
        artifacts: The text of each optional file of the model directory, by file name.
    """

    network: Decoder
    packing: SequencePacking
    artifacts: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        parameter_count = sum(parameter.numel() for parameter in self.network.parameters())
        return f"<Language model of {parameter_count:,} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        # Prepacked weights depend on the machine, and are rebuilt on first use.
        return {name: value for name, value in vars(self).items() if name != "_prepared_network"}

    # Public interface

    @overload
    def generate(self, prompt: str = "", **sampling: Any) -> str: ...
    @overload
    def generate(self, prompt: Iterable[str], **sampling: Any) -> list[str]: ...
    def generate(self, prompt: str | Iterable[str] = "", **sampling: Any) -> str | list[str]:
        """Generate a continuation of one prompt, or of several prompts in batches.

        Args:
            prompt: One prompt or an iterable of prompts. An empty prompt starts a new document.
            **sampling: `max_tokens` (default 50) limits the continuation. `temperature` (0.8)
                divides the logits, and 0 means greedy decoding. `top_k` (40, or 0 for no limit)
                and `top_p` (1.0) restrict the candidates. `seed` makes the result reproducible.

        Returns:
            The prompt followed by its continuation, or a list of those for several prompts.

        Raises:
            InputError: If a prompt is not a string, or a sampling option is unknown or invalid.
        """
        is_batch = isinstance(prompt, Iterable) and not isinstance(prompt, str)
        prompts: list[Any] = list(prompt) if is_batch else [prompt]  # stream_batch validates them
        texts: list[str] = prompts.copy()
        for index, chunk in self.stream_batch(prompts, SamplingConfig.from_keywords(sampling)):
            texts[index] += chunk
        return texts if is_batch else texts[0]

    def stream(self, prompt: str = "", **sampling: Any) -> Iterator[str]:
        """Generate a continuation incrementally.

        Args:
            prompt: One prompt. An empty prompt starts a new document.
            **sampling: The options of `generate`.

        Returns:
            An iterator over the chunks of the continuation, without the prompt.

        Raises:
            InputError: If prompt is not a string, or a sampling option is unknown or invalid.
        """
        config = SamplingConfig.from_keywords(sampling)
        return (chunk for _, chunk in self.stream_batch([prompt], config))

    def evaluate(self, documents: object) -> PerplexityResult:
        """Measure how well the model predicts some text.

        Args:
            documents: Strings in a list, a column or a generator; a data frame; or files and
                directories as `pathlib.Path` objects.

        Returns:
            A dict with `tokens` (the number that were predicted), `loss` (in nats per token),
            `perplexity` and `bits_per_byte`.

        Raises:
            InputError: If documents cannot be read, or contain too little text.
        """
        return self.evaluate_corpus(convert_to_corpus(documents, ProgressLogger().log_info))

    def inspect(
        self, text: str | None = None, words: Sequence[str] = (), documents: object = None
    ) -> InspectionResult:
        """Compute the diagnostics that `textlathe lm inspect` shows.

        Args:
            text: The text whose attention weights are shown. The default is a built-in sentence.
            words: The words whose nearest tokens in embedding space are listed. The default is a
                few built-in words that the vocabulary has, or else the longest words of text.
            documents: The text on which gradients are computed, in any form that `evaluate`
                takes. The default is text.

        Returns:
            A dict with `nearest` (similar tokens for each word), `attention` (the weights within
            text) and `gradients` (their norms by layer).

        Raises:
            InputError: If text has fewer than two tokens, or documents cannot be read.
        """
        corpus = None
        if documents is not None:
            corpus = convert_to_corpus(documents, ProgressLogger().log_info)
        return self.inspect_corpus(text, [words] if isinstance(words, str) else words, corpus)

    def save(self, directory: StrPath, *, overwrite: bool = False) -> None:
        """Save the model atomically, in the current format.

        Args:
            directory: The model directory, which is created if necessary.
            overwrite: Whether to replace a model that directory already holds.

        Raises:
            InputError: If directory holds a model and overwrite is false, another process is
                writing to it, or saving would replace a file that textlathe did not write.
        """
        with stage_model_directory(Path(directory), overwrite=overwrite) as staging_directory:
            members_directory = staging_directory / MEMBERS_DIRECTORY
            (members_directory / _MEMBER_NAME).mkdir()
            save_decoder(self.network, self.packing, members_directory / _MEMBER_NAME)
            write_artifacts(staging_directory, self.artifacts)
            manifest: LanguageModelManifest = {
                "format_version": FORMAT_VERSION,
                "type": "language_model",
                "is_exported": False,
                "task": {"type": "causal_lm"},
                "members": [
                    {"name": _MEMBER_NAME, "type": "decoder", "network": {"type": "decoder"}}
                ],
                "files": build_file_records(members_directory),
            }
            write_manifest(staging_directory, manifest)

    # The rest serves the other packages.

    @classmethod
    def load(cls, directory: Path, device: DeviceContext) -> Self:
        """Return the language model in directory, or the decoder of a classifier's gpt member."""
        with open_model_directory(directory) as manifest:
            network, packing = load_decoder(find_decoder_directory(directory, manifest))
            # A classifier's recipe, metrics and report do not describe its decoder.
            artifacts = read_artifacts(directory) if manifest["type"] == "language_model" else {}
        device.with_precision(network.precision).move_and_cast(network)
        return cls(network, packing, artifacts)

    def stream_batch(
        self, prompts: list[str], sampling: SamplingConfig, rngs: Sequence[Generator] = ()
    ) -> Iterator[tuple[int, str]]:
        """Yield (prompt index, text chunk) pairs. rngs, one per prompt, override sampling.seed."""
        if not all(isinstance(prompt, str) for prompt in prompts):
            raise InputError("Each prompt must be a string, and `stream` takes only one prompt.")
        tokenizer = self.packing.tokenizer
        rngs = rngs or create_prompt_rngs(prompts, sampling.seed)
        for start in range(0, len(prompts), _PROMPT_BATCH_SIZE):
            batch = slice(start, start + _PROMPT_BATCH_SIZE)
            prompt_ids = tokenizer.encode(prompts[batch])
            # A DecodeStream buffers the bytes of a character until it is complete.
            decode_streams = [DecodeStream(ids=ids) for ids in prompt_ids]
            network, projection = self._prepared_network
            steps = generate_tokens(
                network, projection, self.packing, prompt_ids, sampling, rngs[batch]
            )
            for token_ids in steps:
                for row_index, token_id in enumerate(token_ids):
                    if token_id is None:  # This row has finished.
                        continue
                    if chunk := decode_streams[row_index].step(tokenizer.backend, token_id):
                        yield start + row_index, chunk

    @cached_property
    def _prepared_network(self) -> tuple[Decoder, OutputProjection]:
        return prepare_for_generation(self.network)

    def evaluate_corpus(
        self, corpus: Corpus, progress: ProgressCallback = ignore_progress
    ) -> PerplexityResult:
        """Return the result of `evaluate` for a corpus that is already read."""
        token_stream = tokenize_corpus(corpus, self.packing, use_cache=False)
        return evaluate_perplexity(self.network, self.packing, token_stream, progress)

    def inspect_corpus(
        self, text: str | None, words: Sequence[str], corpus: Corpus | None
    ) -> InspectionResult:
        """Return the result of `inspect` for a corpus that is already read."""
        corpus_ids = None
        if corpus is not None:
            sample = corpus.sample(_MAX_INSPECTED_BYTES)
            corpus_ids = tokenize_corpus(sample, self.packing, use_cache=False).ids
        return inspect_network(self.network, self.packing, text, words, corpus_ids)
