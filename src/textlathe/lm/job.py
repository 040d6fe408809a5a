"""The language model's steps of the run lifecycle in runs/runner.py."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.reading import read_corpus
from textlathe.data.tokenization.training import TokenizerCache
from textlathe.lm.options import LMOptions
from textlathe.runs.context import RunContext
from textlathe.runs.results import LanguageModelResults
from textlathe.runs.run_state import RunFingerprint, compute_fingerprint
from textlathe.runs.runner import DataSplits, Job
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.artifacts import replace_artifacts

if TYPE_CHECKING:
    from textlathe.generation.model import TrainedLanguageModel


@dataclass(frozen=True)
class LanguageModelJob(Job[Corpus, "TrainedLanguageModel", LanguageModelResults]):
    """The job of `textlathe lm train`, and of each run of a sweep.

    Attributes:
        options: The user's options.
        text_columns: The columns to read from a table. They are detected by default.
        sheet: The sheet to read from a workbook.
        tokenizer_cache: Trained tokenizers, which the runs of a sweep share.
    """

    options: LMOptions
    text_columns: Sequence[str] = ()
    sheet: str | None = None
    tokenizer_cache: TokenizerCache | None = None

    def validate_output_directory(self, directory: Path) -> None:
        """Accept any directory: a language model writes no file outside it."""

    def read_splits(
        self, sources: DataSplits[Sequence[str]], logger: ProgressLogger
    ) -> DataSplits[Corpus]:
        def read_split(split_sources: Sequence[str], split: str) -> Corpus:
            return read_corpus(
                split_sources,
                logger.log_info,
                text_columns=self.text_columns,
                sheet=self.sheet,
                split=split,
            )

        training = read_split(sources.training, "train")
        validation = read_split(sources.validation, "validation") if sources.validation else None
        test = read_split(sources.test, "test") if sources.test else None
        for corpus in (training, validation, test):
            if corpus is not None:
                logger.log_info(corpus.format_summary())
        return DataSplits(training, validation, test)

    def compute_fingerprint(self, splits: DataSplits[Corpus], budget: TimeBudget) -> RunFingerprint:
        inputs: dict[str, object] = {
            f"the {name} text": None if corpus is None else corpus.fingerprint
            for name, corpus in splits.to_dict().items()
        }
        inputs["--time"] = budget.total_seconds
        return compute_fingerprint(inputs, self.options.recipe, self.options.overrides)

    def train(
        self, training: Corpus, validation: Corpus | None, context: RunContext
    ) -> tuple[TrainedLanguageModel, LanguageModelResults]:
        from textlathe.lm.results import build_run_results
        from textlathe.lm.training import train_language_model

        run = train_language_model(
            training, validation, self.options, context, self.tokenizer_cache
        )
        return build_run_results(run, context, title=Path(training.name).name)

    def run_worker(self, training: Corpus, validation: Corpus | None, context: RunContext) -> None:
        from textlathe.lm.training import train_language_model

        train_language_model(training, validation, self.options, context)

    def score_test_split(
        self,
        model: TrainedLanguageModel,
        results: LanguageModelResults,
        test: Corpus,
        logger: ProgressLogger,
    ) -> None:
        with logger.open_progress_bar("scoring the test corpus", "tokens") as progress:
            results["evaluations"]["test"] = model.evaluate_corpus(test, progress)

    def update_report(
        self, model: TrainedLanguageModel, results: LanguageModelResults, directory: Path
    ) -> None:
        from textlathe.lm.results import render_artifacts

        replace_artifacts(directory, render_artifacts(results))

    def migrate_results(self, results: LanguageModelResults) -> LanguageModelResults:
        return results  # data.holdout, which earlier releases lack, is optional

    def redact_results(self, results: LanguageModelResults) -> LanguageModelResults:
        return results  # the generated samples are part of the report
