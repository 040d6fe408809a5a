"""LanguageModel: a training run behind an estimator-style interface."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.errors import InputError
from textlathe.generation.model import TrainedLanguageModel
from textlathe.generation.results import InspectionResult
from textlathe.lm.options import LMOptions
from textlathe.lm.results import build_run_results
from textlathe.lm.training import train_language_model
from textlathe.runs.context import RunContext
from textlathe.runs.results import PerplexityResult
from textlathe.runtime.allocator import suspend_heap_trimming
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.layout import StrPath


@dataclass(kw_only=True, eq=False)
class LanguageModel:
    """A small GPT, sized to fit the corpus and a time budget, or a model to continue training.

    The parameters are the options of `textlathe lm train`. In every method, documents are strings
    in a list, series or generator, a data frame, or one or more pathlib.Path objects.

    Args:
        time: The time budget, in seconds or as a duration such as "90s", "10m" or "1h30m".
            Without one, the plan does not depend on the speed of the machine.
        tokenizer: "bpe", "word" or "greedy" to train a tokenizer, or the path of a tokenizer.json
            or of a greedy vocabulary. The default is the recipe's, or "bpe".
        base: The hub ID or directory of a model to continue training, as with `--from`.
        recipe: The name of a built-in recipe, or the path of a recipe file, to follow instead of
            planning.
        settings: Recipe overrides by dotted key, such as {"model.width": 64}.
        text: The text column of a table, or several columns to join. Detected by default.
        seed: The random seed. The default is the recipe's, or 0.
        device: "cpu", "cuda", "cuda:N" or "mps". The default is the fastest available.
        verbose: Whether to print progress and warnings to standard error.

    Attributes:
        model_: The trained model, as textlathe.load returns it.
        results_: The metrics of the run, as metrics.json holds them.

    Example:
        >>> model = LanguageModel(time="2m").fit(Path("corpus.txt"))
        >>> model.generate("The kernel", max_tokens=20)
    """

    time: str | float | None = None
    tokenizer: StrPath | None = None
    base: StrPath | None = None
    recipe: StrPath | None = None
    settings: Mapping[str, Any] | None = None
    text: str | Sequence[str] = ()
    seed: int | None = None
    device: str | None = None
    verbose: bool = True

    def fit(self, documents: object, validation: object = None) -> Self:
        """Train the model.

        Args:
            documents: The training text.
            validation: Documents to validate on, instead of a held-out part of the training text.

        Returns:
            This estimator.

        Raises:
            InputError: The documents or a parameter are invalid.
        """
        logger = ProgressLogger(self.verbose)
        context = RunContext(budget=TimeBudget(self.time), logger=logger)
        text_columns = [self.text] if isinstance(self.text, str) else self.text
        corpus = convert_to_corpus(documents, logger.log_info, text_columns)
        validation_corpus = None
        if validation is not None:
            validation_corpus = convert_to_corpus(validation, logger.log_info, text_columns)
        logger.log_info(corpus.format_summary())
        with suspend_heap_trimming():
            run = train_language_model(corpus, validation_corpus, self._build_options(), context)
        self.model_, self.results_ = build_run_results(run, context, title="Language model")
        return self

    @overload
    def generate(self, prompt: str = "", **sampling: Any) -> str: ...
    @overload
    def generate(self, prompt: Iterable[str], **sampling: Any) -> list[str]: ...
    def generate(self, prompt: str | Iterable[str] = "", **sampling: Any) -> str | list[str]:
        """Continue one prompt or several.

        Args:
            prompt: The text to continue, or an iterable of texts.
            **sampling: Any of the following options.
                max_tokens: The maximum number of tokens to generate. The default is 50.
                temperature: The softmax temperature; 0 is greedy decoding. The default is 0.8.
                top_k: Sample among this many tokens; 0 is no limit. The default is 40.
                top_p: Sample within this cumulative probability. The default is 1.
                seed: A seed that makes the output reproducible.

        Returns:
            The prompt followed by its continuation, or a list of those for several prompts.

        Raises:
            InputError: A sampling option is unknown or out of range.
        """
        return self._get_model().generate(prompt, **sampling)

    def stream(self, prompt: str = "", **sampling: Any) -> Iterator[str]:
        """Continue a prompt incrementally.

        Args:
            prompt: The text to continue.
            **sampling: The options of generate.

        Returns:
            An iterator over the pieces of the continuation, without the prompt.

        Raises:
            InputError: A sampling option is unknown or out of range.
        """
        return self._get_model().stream(prompt, **sampling)

    def evaluate(self, documents: object) -> PerplexityResult:
        """Measure how well the model predicts some text.

        Args:
            documents: The text to score.

        Returns:
            "tokens", "loss" in nats per token, "perplexity" and "bits_per_byte".
        """
        return self._get_model().evaluate(documents)

    def inspect(
        self, text: str | None = None, words: Sequence[str] = (), documents: object = None
    ) -> InspectionResult:
        """Compute nearest tokens, attention weights and gradient norms.

        Args:
            text: The text whose last token is predicted. The default is a built-in sentence.
            words: The words whose nearest tokens to find, by the cosine of their embeddings.
            documents: The text to compute gradients on, instead of text.

        Returns:
            "nearest", "attention" (None for a model without attention) and "gradients".

        Raises:
            InputError: text has fewer than two tokens.
        """
        return self._get_model().inspect(text, words, documents)

    def save(self, directory: StrPath, *, overwrite: bool = False) -> None:
        """Write a model directory, which textlathe.load and the command line can open.

        Args:
            directory: The model directory. It is created if necessary.
            overwrite: Whether to replace a model that is already there.

        Raises:
            InputError: The directory holds a model and overwrite is false, or saving would replace
                files that textlathe did not write.
        """
        self._get_model().save(directory, overwrite=overwrite)

    def _build_options(self) -> LMOptions:
        return LMOptions(
            tokenizer=None if self.tokenizer is None else os.fspath(self.tokenizer),
            base=None if self.base is None else os.fspath(self.base),
            recipe=None if self.recipe is None else os.fspath(self.recipe),
            settings=self.settings or {},
            seed=self.seed,
            device=self.device,
        )

    def _get_model(self) -> TrainedLanguageModel:
        if not hasattr(self, "model_"):
            raise InputError("This LanguageModel is not trained yet. Call fit first.")
        return self.model_
