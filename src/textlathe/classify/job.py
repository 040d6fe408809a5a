"""The classifier's steps of the run lifecycle in runs/runner.py."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from textlathe.classify.options import ClassifierOptions
from textlathe.data.corrections.reading import read_corrections
from textlathe.data.dataset import LabeledDataset
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.io.excel import read_secondary_source
from textlathe.data.schema.columns import NO_AUXILIARY_COLUMNS, AuxiliaryColumns, Columns
from textlathe.data.training_data import prepare_training_data
from textlathe.inference.classifier import Classifier
from textlathe.inference.text_redaction import remove_texts_from_results
from textlathe.report.commands import PYTHON_COMMANDS, Commands
from textlathe.runs.context import RunContext
from textlathe.runs.results import ClassifierResults
from textlathe.runs.run_state import RunFingerprint, compute_fingerprint
from textlathe.runs.runner import DataSplits, Job
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.layout import get_examples_path, validate_page_path
from textlathe.storage.migrations import migrate_classifier_results
from textlathe.tasks.labels import Label


@dataclass(frozen=True)
class ClassifierJob(Job[LabeledDataset, Classifier, ClassifierResults]):
    """The job of `textlathe train`. Its other fields select what to read from the sources."""

    options: ClassifierOptions
    columns: Columns
    sheet: str | None
    auxiliary_columns: AuxiliaryColumns = NO_AUXILIARY_COLUMNS
    correction_sources: Sequence[str] = ()
    commands: Commands = PYTHON_COMMANDS  # formats the next steps in the report

    def validate_output_directory(self, directory: Path) -> None:
        validate_page_path(get_examples_path(directory))

    def read_splits(
        self, sources: DataSplits[Sequence[str]], logger: ProgressLogger
    ) -> DataSplits[LabeledDataset]:
        training = read_dataset(
            sources.training,
            self.columns,
            sheet=self.sheet,
            auxiliary_columns=self.auxiliary_columns,
        )
        corrections = read_corrections(self.correction_sources, training, sheet=self.sheet)

        def read_split(
            split_sources: Sequence[str] | None, split: str, labels: Sequence[Label]
        ) -> LabeledDataset | None:
            if not split_sources:
                return None
            read = partial(
                read_dataset,
                split_sources,
                split=split,
                model_columns=training.columns,
                model_labels=labels,
                auxiliary_columns=self.auxiliary_columns,
            )
            return read_secondary_source(read, self.sheet)

        validation = read_split(sources.validation, "validation", training.list_labels())
        training, validation = prepare_training_data(
            training, logger.log_warning, validation=validation, corrections=corrections
        )
        task = training.infer_task(self.options.positive_label)
        test = read_split(sources.test, "test", task.labels)
        for dataset in (*corrections, training, validation, test):
            if dataset is not None:
                logger.log_info(dataset.format_summary())
                logger.record_warnings(dataset.warnings)
        if validation is None:  # With validation data, the training rows are not split.
            for suggestion in training.suggested_columns:
                logger.log_info(suggestion.format_advice(suggestion.format_flag()))
        if test is not None:
            task.warn_unknown_labels(test.targets, logger.log_warning)
        return DataSplits(training, validation, test)

    def compute_fingerprint(
        self, splits: DataSplits[LabeledDataset], budget: TimeBudget
    ) -> RunFingerprint:
        options = self.options
        inputs: dict[str, object] = {
            f"the {name} data": None if dataset is None else dataset.digest
            for name, dataset in splits.to_dict().items()
        }
        inputs |= {
            "--time": budget.total_seconds,
            "--metric": options.metric,
            "--seed": options.seed,
            "--model": options.models,
            "--encoder": options.encoders,
        }
        # Omitted by default, so that the runs of releases without these flags can be resumed.
        if options.positive_label is not None:
            inputs["--positive-label"] = options.positive_label
        for flag, values in (
            ("--group-column", splits.training.group_ids),
            ("--date-column", splits.training.timestamps),
            ("--weight-column", splits.training.weights),
        ):
            if values is not None:
                inputs[flag] = hashlib.sha256(values.tobytes()).hexdigest()
        return compute_fingerprint(inputs, options.recipe, options.settings)

    def train(
        self, training: LabeledDataset, validation: LabeledDataset | None, context: RunContext
    ) -> tuple[Classifier, ClassifierResults]:
        from textlathe.classify.results import build_run_results
        from textlathe.classify.training import train_classifier

        # run goes out of scope on return, which frees the members that the ensemble dropped.
        run = train_classifier(training, validation, self.options, context)
        title = Path(training.name).name
        return build_run_results(run, validation, context, title=title, commands=self.commands)

    def run_worker(
        self, training: LabeledDataset, validation: LabeledDataset | None, context: RunContext
    ) -> None:
        from textlathe.classify.training import run_worker_process

        run_worker_process(training, validation, self.options, context)

    def score_test_split(
        self,
        model: Classifier,
        results: ClassifierResults,
        test: LabeledDataset,
        logger: ProgressLogger,
    ) -> None:
        from textlathe.classify.results import add_test_metrics

        add_test_metrics(model, results, test, logger)

    def update_report(self, model: Classifier, results: ClassifierResults, directory: Path) -> None:
        from textlathe.classify.results import render_artifacts

        render_artifacts(model, results, self.commands)
        model.update_saved_artifacts(directory)

    def migrate_results(self, results: ClassifierResults) -> ClassifierResults:
        return migrate_classifier_results(results)

    def redact_results(self, results: ClassifierResults) -> ClassifierResults:
        return remove_texts_from_results(results)
