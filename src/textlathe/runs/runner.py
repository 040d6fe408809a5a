"""The lifecycle of a training run, which is the same for every kind of model.

    validate the output directory -> read -> fingerprint -> train -> save -> score the test split

A Job supplies the steps that depend on the kind of model. Every input is validated before
training starts, and the test split is scored only after the model is saved.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from textlathe.runs.context import RunContext
from textlathe.runs.output_directory import OutputDirectory
from textlathe.runs.results import RunResults
from textlathe.runs.run_state import RunFingerprint
from textlathe.runtime.allocator import disable_heap_trimming
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget


@dataclass(frozen=True)
class DataSplits[DataT]:
    """The data of a run, or its sources. A split that the user did not supply is None."""

    training: DataT
    validation: DataT | None = None
    test: DataT | None = None

    def to_dict(self) -> dict[str, DataT | None]:
        """Return the splits by name. Fingerprints contain these names, so they must not change."""
        return {"training": self.training, "validation": self.validation, "test": self.test}


class SavableModel(Protocol):
    def save(self, directory: Path, /, *, overwrite: bool) -> None: ...


class Job[DataT, ModelT: SavableModel, ResultsT: RunResults](Protocol):
    """The steps of a run that depend on the kind of model.

    Importing torch takes seconds, which an input error must not wait for. An implementation
    imports it only in train, run_worker and the methods that receive a model.
    """

    def validate_output_directory(self, directory: Path) -> None:
        """Raise InputError if a file that this job writes outside directory belongs to the user."""

    def read_splits(
        self, sources: DataSplits[Sequence[str]], logger: ProgressLogger
    ) -> DataSplits[DataT]:
        """Read and validate every split, and log a summary of each."""

    def compute_fingerprint(self, splits: DataSplits[DataT], budget: TimeBudget) -> RunFingerprint:
        """Hash the data and the options that a resumed run must share with the original."""

    def train(
        self, training: DataT, validation: DataT | None, context: RunContext
    ) -> tuple[ModelT, ResultsT]:
        """Train in the main process. Return the model, with its artifacts, and its results."""

    def run_worker(self, training: DataT, validation: DataT | None, context: RunContext) -> None:
        """Compute gradients in a process other than the main one, until train returns there."""

    def score_test_split(
        self, model: ModelT, results: ResultsT, test: DataT, logger: ProgressLogger
    ) -> None:
        """Add the test metrics to results."""

    def update_report(self, model: ModelT, results: ResultsT, directory: Path) -> None:
        """Rewrite metrics.json and the report of the model that is saved in directory."""

    def migrate_results(self, results: ResultsT) -> ResultsT:
        """Return results, which an earlier release may have saved, in the current schema."""

    def redact_results(self, results: ResultsT) -> ResultsT:
        """Return results as metrics.json holds them."""


def run_job[DataT, ModelT: SavableModel, ResultsT: RunResults](
    job: Job[DataT, ModelT, ResultsT],
    sources: DataSplits[Sequence[str]],
    output_directory: OutputDirectory,
    context: RunContext,
) -> ResultsT | None:
    """Run job from its sources to a saved model, as the only work of this process.

    Return the contents of metrics.json in the main process, and None in the others.
    """
    is_main_process = context.distributed.is_main_process
    with output_directory.lock() if is_main_process else nullcontext():
        if is_main_process:
            job.validate_output_directory(output_directory.path)
        splits = job.read_splits(sources, context.logger)
        disable_heap_trimming()
        with context.distributed.init_process_group():
            if is_main_process:
                return run_main_process(job, splits, output_directory, context)
            is_finished = context.distributed.broadcast_object(False)
            if not is_finished:
                job.run_worker(splits.training, splits.validation, context)
            return None


def run_main_process[DataT, ModelT: SavableModel, ResultsT: RunResults](
    job: Job[DataT, ModelT, ResultsT],
    splits: DataSplits[DataT],
    output_directory: OutputDirectory,
    context: RunContext,
) -> ResultsT:
    """Train on splits, unless --resume finds the run finished, and return its metrics.json.

    The caller holds the lock of output_directory.
    """
    logger = context.logger
    directory = output_directory.path
    fingerprint = job.compute_fingerprint(splits, context.budget)
    saved_results: ResultsT | None = output_directory.load_finished_results(fingerprint)
    context.distributed.broadcast_object(saved_results is not None)  # received in run_job
    if saved_results is not None:
        logger.log_info(f"The run in {directory} is finished already.")
        return job.redact_results(job.migrate_results(saved_results))

    # Evaluated first, because the run state that is created next would make it true.
    overwrite = output_directory.can_replace_model
    with output_directory.open_run_state(fingerprint, context.budget, logger.log_info) as run_state:
        metrics_logger = output_directory.create_metrics_logger()
        context = replace(context, metrics_logger=metrics_logger, run_state=run_state)
        model, results = job.train(splits.training, splits.validation, context)
        model.save(directory, overwrite=overwrite)
        logger.log_info(f"Saved the model in {directory}.")
        if splits.test is not None:
            job.score_test_split(model, results, splits.test, logger)
            job.update_report(model, results, directory)
    return job.redact_results(results)
