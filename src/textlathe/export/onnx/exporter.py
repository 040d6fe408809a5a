"""Export a classifier: convert its networks, quantize them, fit a cascade and check the result."""

from dataclasses import replace
from pathlib import Path

from textlathe.errors import InputError
from textlathe.export.cascade_fitting import DEFAULT_TOLERANCES, fit_cascade
from textlathe.export.onnx.converter import ScorerConverter, get_trained_int8_scorer
from textlathe.export.parity_check import MIN_PARITY_ROW_COUNT, ParityCheck, create_parity_check
from textlathe.export.request import count_member_bytes, read_training_metric
from textlathe.export.results import CascadeResult, ExportResult, MemberFormat
from textlathe.export.validation import lock_export_directory
from textlathe.graphs.int8 import MAX_ACCURACY_LOSS
from textlathe.inference.cascade import MIN_CASCADE_ROW_COUNT
from textlathe.inference.classifier import Classifier
from textlathe.inference.loading import load_classifier
from textlathe.inference.networks import describe_network
from textlathe.inference.out_of_fold import OutOfFoldPredictions
from textlathe.inference.scorers.base import Scorer, select_neural_scorers
from textlathe.runtime.console import ProgressLogger
from textlathe.storage.layout import (
    LABEL_ERRORS_FILE,
)

_MAX_CASCADE_TOLERANCE = 0.1


def export_onnx_model(
    model_directory: Path,
    output_directory: Path,
    *,
    texts: object,
    int8: bool,
    cascade: bool,
    tolerance: float | None,
    logger: ProgressLogger,
) -> ExportResult:
    """Write a copy of a classifier for ONNX Runtime. `export_model` documents the arguments."""
    if tolerance is not None and not 0 <= tolerance <= _MAX_CASCADE_TOLERANCE:
        raise InputError(
            f"Give the tolerance as a fraction from 0 to {_MAX_CASCADE_TOLERANCE}, "
            f"not {tolerance!r}."
        )
    with lock_export_directory(model_directory, output_directory) as manifest:
        if manifest["type"] == "language_model":
            raise InputError(
                f"{model_directory} holds a language model. Export it with --format transformers."
            )
        original = load_classifier(model_directory, "cpu")
        parity_check = create_parity_check(original, texts, logger)
        exported, member_formats = _convert_classifier(original, parity_check, logger, int8=int8)

        cascade_result: CascadeResult | None = None
        out_of_fold = _get_cascade_rows(original, logger) if cascade else None
        if out_of_fold is not None and parity_check is not None:
            exported, cascade_result = fit_cascade(
                exported,
                out_of_fold,
                member_costs=parity_check.measure_costs(exported.members),
                tolerance=tolerance,
                metric=read_training_metric(original, model_directory),
                encoder_names=[name for name, kind in member_formats.items() if kind != "arrays"],
            )
            if tolerance is None and cascade_result["tolerance"] > DEFAULT_TOLERANCES[0]:
                logger.log_warning(
                    f"For speed, the cascade may lose {100 * cascade_result['tolerance']:.2g} "
                    f"points. --tolerance {DEFAULT_TOLERANCES[0]} is slower and more accurate."
                )
        exported.save(output_directory)
        return {
            "members": member_formats,
            "bytes": {
                "original": count_member_bytes(model_directory),
                "exported": count_member_bytes(output_directory),
            },
            "cascade": cascade_result,
            "trial": None if parity_check is None else parity_check.compare_export(exported),
            "notes": logger.warnings,
        }


def _convert_classifier(
    original: Classifier, parity_check: ParityCheck | None, logger: ProgressLogger, *, int8: bool
) -> tuple[Classifier, dict[str, MemberFormat]]:
    """Return the classifier with its networks in ONNX, and the format of each member."""
    scorers: dict[str, Scorer] = dict(original.members)
    formats: dict[str, MemberFormat] = dict.fromkeys(scorers, "arrays")
    for name, scorer in select_neural_scorers(original.members).items():
        if describe_network(scorer.network) == {"type": "static_table"}:
            continue
        if int8 and (int8_scorer := get_trained_int8_scorer(scorer)):
            scorers[name] = int8_scorer
            formats[name] = "int8"
            continue
        logger.log_info(f"Converting {name}")
        converter = ScorerConverter(name, scorer)
        if int8 and parity_check and len(parity_check.inputs) >= MIN_PARITY_ROW_COUNT:
            scorers[name] = converter.create_int8_scorer(parity_check.inputs)
            formats[name] = "int8"
            if parity_check.estimate_accuracy_loss(scorers) <= MAX_ACCURACY_LOSS:
                continue
            logger.log_warning(f"{name} stays in float32: int8 changed too many predictions.")
        elif int8:
            logger.log_warning(
                f"{name} stays in float32: checking int8 needs {MIN_PARITY_ROW_COUNT} texts. "
                "Give them with --data."
            )
        scorers[name] = converter.create_float32_scorer()
        formats[name] = "float32"

    # The recipe, the metrics and the report contain local paths.
    artifacts = {
        name: text for name, text in original.artifacts.items() if name == LABEL_ERRORS_FILE
    }
    exported = replace(
        original, members=scorers, artifacts=artifacts, out_of_fold=None, is_exported=True
    )
    return exported, formats


def _get_cascade_rows(original: Classifier, logger: ProgressLogger) -> OutOfFoldPredictions | None:
    """Return the predictions to fit a cascade on, or None if the model cannot have one."""
    if len(original.members) == 1:
        return None
    if original.out_of_fold is None:
        logger.log_warning(
            "The export has no cascade: the model has no out-of-fold predictions. Train it again."
        )
        return None
    row_count = len(original.out_of_fold.targets)
    if row_count < MIN_CASCADE_ROW_COUNT:
        logger.log_warning(
            f"The export has no cascade: fitting one needs {MIN_CASCADE_ROW_COUNT} held-out rows, "
            f"and the model has {row_count}."
        )
        return None
    return original.out_of_fold
