"""The steps of `export --compact`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from textlathe.errors import InputError
from textlathe.export.compact.calibration import build_student_classifier
from textlathe.export.compact.cross_validation import (
    compute_held_out_loss,
    cross_validate_student,
    select_calibration_rows,
)
from textlathe.export.compact.distiller import Distiller
from textlathe.export.compact.measurement import StudentComparison, measure_throughputs
from textlathe.export.compact.reading import SourceRows
from textlathe.export.compact.rows import DistillationRows, prepare_rows
from textlathe.export.compact.transfer_set import (
    TeacherOutputs,
    TransferSet,
    label_rows,
    label_variants,
    score_rows,
)
from textlathe.export.compact.word_vectors import load_default_word_vectors, load_word_vectors
from textlathe.export.request import count_member_bytes, read_training_metric
from textlathe.export.results import CompactResult
from textlathe.export.validation import lock_output_directory
from textlathe.inference.classifier import Classifier
from textlathe.inference.loading import load_classifier
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count, format_list
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.model_directory import read_manifest, require_classifier
from textlathe.tasks.classification import ClassificationTask

_DEFAULT_TIME = "5m"
_SEED = 0


def export_compact_model(
    model_directory: Path,
    output_directory: Path,
    read_rows: Callable[[Classifier], SourceRows],
    *,
    encoder: str | None,
    time: str | float | None,
    logger: ProgressLogger,
) -> CompactResult:
    """Distill the classifier in model_directory on the rows that read_rows returns for it.

    `export_model` documents the other arguments.
    """
    budget = TimeBudget(_DEFAULT_TIME if time is None else time)
    manifest = require_classifier(read_manifest(model_directory), model_directory)
    if manifest["columns"]["pair"] is not None:
        raise InputError(
            f"The model in {model_directory} classifies pairs of texts, but a compact model reads "
            "single texts. Export it without --compact."
        )
    with lock_output_directory(output_directory):
        rng = np.random.default_rng(_SEED)
        teacher = load_classifier(model_directory, None)
        source = read_rows(teacher)
        rows = prepare_rows(source, teacher, rng, logger)
        logger.log_info(
            f"Distilling on {format_count(len(rows.inputs), 'text')}, of which "
            f"{rows.is_labeled.sum():,} have a label and {rows.is_new.sum():,} are new to the model"
        )
        if encoder is None:
            word_vectors = load_default_word_vectors(rows.inputs.first, logger)
        else:
            word_vectors = load_word_vectors(encoder)

        logger.log_info("Scoring the texts and variants of them with the original model")
        budget.set_elapsed_seconds(0)
        outputs = score_rows(teacher, rows, budget, logger)
        originals = label_rows(teacher.task, rows, outputs)
        _warn_missing_labels(originals, teacher.task, logger)
        variants = label_variants(teacher, originals, budget, rng, logger)

        logger.log_info("Training the compact model")
        is_calibration_row = select_calibration_rows(rows, outputs)
        if not rows.is_labeled[is_calibration_row].all():
            logger.log_warning(
                "The data has too few labels to calibrate on, so the thresholds rest on the "
                "original model's probabilities. Check them with `textlathe evaluate`."
            )
        rows = _impute_targets(rows, outputs, teacher.task, rng)
        distiller = Distiller(
            task=teacher.task,
            rows=rows,
            outputs=outputs,
            variants=variants,
            is_calibration_row=is_calibration_row,
            word_vectors=word_vectors,
            rng=rng,
            logger=logger,
        )
        # Naive Bayes gains two points on long texts about topics, and loses on short requests.
        distiller = min(
            distiller, replace(distiller, starts_from_naive_bayes=True), key=compute_held_out_loss
        )
        cross_validation = cross_validate_student(distiller)
        held_out = cross_validation.calibration
        has_target = rows.is_labeled | outputs.is_scored
        metric = read_training_metric(teacher, model_directory)
        student = build_student_classifier(
            distiller.train_student(),
            teacher,
            rows.select_rows(has_target),
            logits=held_out.logits[has_target],
            is_calibration_row=(is_calibration_row & held_out.is_held_out)[has_target],
            metric=metric,
        )
        # The student inherits what the teacher learned from its own rows. Without the teacher's
        # hashes it has none, so that `evaluate` warns instead of reporting no overlap.
        if teacher.row_hashes is not None:
            student.row_hashes = teacher.row_hashes.add_rows(rows.inputs)
        student.save(output_directory)

        comparison = StudentComparison(teacher, student, rows, outputs, cross_validation)
        scores = comparison.measure_scores(metric)
        return {
            "encoder": None if word_vectors is None else word_vectors.name,
            "texts": len(originals.texts),
            "variants": len(variants.texts),
            "bytes": {
                "original": count_member_bytes(model_directory),
                "exported": count_member_bytes(output_directory),
            },
            "texts_per_second": measure_throughputs(teacher, student, rows.inputs),
            "scores": scores,
            "estimated_scores": None if scores else comparison.estimate_scores(metric),
            "agreement": comparison.measure_agreement(),
            "notes": logger.warnings,
        }


def _impute_targets(
    rows: DistillationRows,
    outputs: TeacherOutputs,
    task: ClassificationTask,
    rng: np.random.Generator,
) -> DistillationRows:
    """Return rows in which each missing target is drawn from the teacher's probabilities.

    The teacher's predictions would count as always correct, and overstate every threshold.
    """
    targets = task.sample_targets(task.compute_probabilities(outputs.logits), rng)
    targets[rows.is_labeled] = rows.targets[rows.is_labeled]
    return replace(rows, targets=targets)


def _warn_missing_labels(
    originals: TransferSet, task: ClassificationTask, logger: ProgressLogger
) -> None:
    expected_row_counts = originals.probabilities.sum(axis=0)
    names = [task.label_names[index] for index in np.flatnonzero(expected_row_counts < 1)]
    if names:
        logger.log_warning(
            f"The data seems to have no text for {format_count(len(names), 'label')} "
            f"({format_list(names, max_count=5)}). The compact model will hardly predict those."
        )
