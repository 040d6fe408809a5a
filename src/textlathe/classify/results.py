"""Turn a finished training run into a Classifier, with its recipe, metrics and report."""

import json
from functools import partial
from typing import Literal

import numpy as np

from textlathe.classify.advice.data_gain import measure_data_gain
from textlathe.classify.advice.next_steps import suggest_next_steps
from textlathe.classify.corrections import log_correction_agreement
from textlathe.classify.drift_profile import build_drift_profile
from textlathe.classify.evaluation import (
    build_evaluation,
    build_example,
    explain_examples,
    get_row_location,
)
from textlathe.classify.label_errors import LabelErrorRanking, rank_label_errors
from textlathe.classify.operating_curves import fit_operating_curves
from textlathe.classify.out_of_fold import sample_out_of_fold_predictions
from textlathe.classify.source_label_errors import exclude_corrected_rows, index_source_rows
from textlathe.classify.split_summary import summarize_split
from textlathe.classify.stacking import cross_val_predict_stack
from textlathe.classify.training import ClassifierRun
from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import group_rows
from textlathe.inference.cascade import count_characters
from textlathe.inference.classifier import Classifier
from textlathe.inference.overlap import ScoredRows, describe_overlap
from textlathe.inference.predictions import Predictions
from textlathe.inference.row_hashes import RowHashes
from textlathe.inference.row_predictions import RowPredictions
from textlathe.inference.text_redaction import remove_texts_from_results
from textlathe.report.classifier import render_examples, render_report
from textlathe.report.commands import PYTHON_COMMANDS, Commands
from textlathe.runs.context import RunContext
from textlathe.runs.results import (
    ClassifierEvaluation,
    ClassifierResults,
    DatasetSummary,
    LabelErrorSummary,
    LengthHistogram,
    MemberSummary,
    RowLocation,
    SplitName,
)
from textlathe.runs.run_metadata import collect_run_metadata
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count, format_list
from textlathe.storage.layout import (
    LABEL_ERRORS_FILE,
    METRICS_FILE,
    RECIPE_FILE,
    REPORT_FILE,
    TEST_PREDICTIONS_FILE,
)
from textlathe.tasks.labels import Target, format_label, get_target_labels

_MAX_LABEL_ERROR_EXAMPLES = 10
_MAX_LABELS_IN_WARNING = 8
_HISTOGRAM_BIN_COUNT = 32  # an upper bound: bins narrower than 1 are merged


def build_run_results(
    run: ClassifierRun,
    validation: LabeledDataset | None,
    context: RunContext,
    *,
    title: str,
    commands: Commands = PYTHON_COMMANDS,
) -> tuple[Classifier, ClassifierResults]:
    """Return the classifier of run, with its artifacts, and its results, which quote texts."""
    # Training rows come first. They are evaluated on if validation is None or has no usable row.
    is_held_out = run.ensemble.evaluation_indices[0] < run.context.splits.train_row_count
    split: SplitName = "held_out" if is_held_out else "validation"
    _warn_unevaluated_labels(run, split, context.logger)
    classifier = _build_classifier(run)
    log_correction_agreement(classifier, run)
    label_errors = exclude_corrected_rows(rank_label_errors(run), run.dataset)
    results: ClassifierResults = {
        "title": title,
        "data": _summarize_dataset(run),
        "split": summarize_split(run),
        "members": [
            _summarize_member(run, member_index, split)
            for member_index in range(len(run.ensemble.member_results))
        ],
        "evaluations": {
            split: _evaluate_ensemble(run, classifier, None if is_held_out else validation)
        },
        "label_errors": _summarize_label_errors(run.dataset, label_errors),
        "stack_curve": run.ensemble.curve,
        "metric": run.context.metric,
        "data_gain": measure_data_gain(run),
        "next_steps": [],  # derived from the other keys below
        **collect_run_metadata(str(run.context.hardware), context),
    }
    results["next_steps"] = suggest_next_steps(run, classifier, results, label_errors["suspects"])
    classifier.artifacts = {RECIPE_FILE: run.recipe.to_toml()}
    render_artifacts(classifier, results, commands)
    saved_label_errors = index_source_rows(label_errors, run.dataset)
    classifier.artifacts[LABEL_ERRORS_FILE] = json.dumps(saved_label_errors) + "\n"
    return classifier, results


def add_test_metrics(
    classifier: Classifier, results: ClassifierResults, test: LabeledDataset, logger: ProgressLogger
) -> None:
    """Add the test metrics of the ensemble, and of each of its members, to results.

    The classifier keeps its test predictions as an artifact, by which `compare` pairs runs.
    """
    task = classifier.task
    targets, _ = task.encode_targets(test.targets)
    with logger.open_progress_bar("scoring the test rows", "rows") as progress:
        chunks = list(classifier.iterate_predictions(test.inputs, progress))
    predictions = Predictions.concatenate([chunk.predictions for chunk in chunks])
    for member in results["members"]:
        if member["kept"]:
            logits = np.concatenate([chunk.member_logits[member["name"]] for chunk in chunks])
            member["scores"]["test"] = task.compute_summary_metrics(logits, targets)

    scored_rows = ScoredRows(
        task=task,
        probabilities=predictions.probabilities,
        targets=test.targets,
        is_overlap=classifier.find_overlap(test.inputs),
        is_out_of_scope=predictions.is_out_of_scope,
        group_ids=group_rows(test.inputs).group_ids,
    )
    locate_row = partial(get_row_location, test)
    evaluation = build_evaluation(classifier, scored_rows, test.inputs, locate_row)
    results["evaluations"]["test"] = evaluation
    row_predictions = RowPredictions.from_scored_rows(scored_rows, test.inputs)
    classifier.artifacts[TEST_PREDICTIONS_FILE] = row_predictions.to_json()
    for warning in describe_overlap(evaluation, "test text"):
        logger.log_warning(warning)
    results["notes"] = logger.warnings


def render_artifacts(
    classifier: Classifier, results: ClassifierResults, commands: Commands
) -> None:
    """Set the classifier's metrics.json and report, which hold no text, and its examples page."""
    redacted_results = remove_texts_from_results(results)
    classifier.artifacts[METRICS_FILE] = json.dumps(redacted_results) + "\n"
    classifier.artifacts[REPORT_FILE] = render_report(redacted_results, commands)
    classifier.render_examples_page = partial(_render_examples_page, results, redacted_results)


def _render_examples_page(
    results: ClassifierResults, redacted_results: ClassifierResults, classifier: Classifier
) -> str:
    """Explain the examples only now, because a model that is never saved has no use for them."""
    for evaluation in results["evaluations"].values():
        explain_examples(classifier, evaluation)
    return render_examples(results, redacted_results)


def _build_classifier(run: ClassifierRun) -> Classifier:
    ensemble = run.ensemble
    scorers = {
        result.name: result.fitted.scorer
        for result in ensemble.member_results
        if result.name in ensemble.member_weights
    }
    return Classifier(
        task=ensemble.task,
        columns=run.dataset.columns,
        members=scorers,
        stacker=ensemble.stacker,
        risk_coverage=ensemble.risk_coverage,
        operating_curves=fit_operating_curves(
            ensemble.task,
            ensemble.stacked.stack_logits,
            run.context.targets[ensemble.stacked.row_indices],
            run.context.splits.group_ids[ensemble.stacked.row_indices],
        ),
        out_of_scope_detector=run.out_of_scope.detector,
        drift_profile=build_drift_profile(run),
        out_of_fold=sample_out_of_fold_predictions(run),
        row_hashes=RowHashes.from_texts(run.context.texts, run.dataset.digest),
    )


def _decode_evaluation_targets(run: ClassifierRun) -> list[Target]:
    return run.ensemble.task.decode_targets(run.context.targets[run.ensemble.evaluation_indices])


def _warn_unevaluated_labels(run: ClassifierRun, split: SplitName, logger: ProgressLogger) -> None:
    evaluated_labels = {
        format_label(label)
        for target in _decode_evaluation_targets(run)
        for label in get_target_labels(target)
    }
    missing_labels = sorted(set(run.ensemble.task.label_names) - evaluated_labels)
    if missing_labels:
        logger.log_warning(
            f"The {split.replace('_', '-')} metrics do not cover "
            f"{format_count(len(missing_labels), 'label')} with no row in that split: "
            f"{format_list(missing_labels, _MAX_LABELS_IN_WARNING)}."
        )


def _evaluate_ensemble(
    run: ClassifierRun, classifier: Classifier, validation: LabeledDataset | None
) -> ClassifierEvaluation:
    """Evaluate the ensemble's predictions on validation, or else on the held-out training rows."""
    task = run.ensemble.task
    row_indices = run.ensemble.evaluation_indices
    inputs = run.context.texts.take(row_indices)
    targets = _decode_evaluation_targets(run)
    probabilities = task.compute_probabilities(run.ensemble.stack_logits.astype(float))
    # The probabilities are out of fold, so no row counts as overlap with the training data.
    is_overlap = np.zeros(len(row_indices), bool)

    def locate_row(index: int) -> RowLocation:
        if validation is None:
            return get_row_location(run.dataset, int(row_indices[index]))
        row_index = _find_row_index(validation, inputs.take([index]), targets[index])
        return get_row_location(validation, row_index)

    is_evaluated = np.isin(run.ensemble.stacked.row_indices, row_indices)
    is_out_of_scope = run.out_of_scope.is_out_of_scope[is_evaluated]
    group_ids = run.context.splits.group_ids[row_indices]
    scored_rows = ScoredRows(task, probabilities, targets, is_overlap, is_out_of_scope, group_ids)
    return build_evaluation(classifier, scored_rows, inputs, locate_row)


def _find_row_index(validation: LabeledDataset, row: InputBatch, target: Target) -> int:
    """Return the original index of a validation row. Filtering has renumbered the run's rows."""
    matching_indices = [
        index
        for index, text in enumerate(validation.inputs.first)
        if text == row.first[0] and validation.inputs.take([index]) == row
    ]
    expected_labels = set(get_target_labels(target))
    for index in matching_indices:
        if set(get_target_labels(validation.targets[index])) == expected_labels:
            return index
    return matching_indices[0]


def _summarize_dataset(run: ClassifierRun) -> DatasetSummary:
    dataset = run.dataset
    return {
        "rows": len(dataset.targets),
        "unlabelled": dataset.unlabeled_row_count,
        "empty": dataset.empty_row_count,
        "labels": dataset.count_labels(),
        "columns": dataset.columns.to_dict(),
        "auxiliary_columns": {str(role): name for role, name in dataset.auxiliary_columns.items()},
        "multilingual": run.context.planning.dataset.is_multilingual,
        "lengths": _compute_length_histogram(count_characters(dataset.inputs), "characters"),
    }


def _compute_length_histogram(
    lengths: IntArray, unit: Literal["characters", "tokens"]
) -> LengthHistogram:
    """Count lengths in bins with logarithmically spaced integer edges."""
    upper_edges = np.geomspace(1, lengths.max() + 1, _HISTOGRAM_BIN_COUNT).round()
    edges = np.unique([0, *upper_edges]).astype(int)
    counts, _ = np.histogram(lengths, edges)
    return {
        "unit": unit,
        "edges": edges.tolist(),
        "counts": counts.tolist(),
        "median": int(np.median(lengths)),
        "p95": int(np.percentile(lengths, 95)),
    }


def _summarize_member(run: ClassifierRun, member_index: int, split: SplitName) -> MemberSummary:
    ensemble = run.ensemble
    task = ensemble.task
    targets = run.context.targets[ensemble.evaluation_indices]
    result = ensemble.member_results[member_index]
    fitted = result.fitted

    # The ensemble that the run would have produced if it had stopped after this member.
    if result is ensemble.member_results[-1]:
        cumulative_logits = ensemble.stack_logits
    else:
        cumulative_logits = cross_val_predict_stack(
            ensemble.member_logits[: member_index + 1],
            targets,
            task,
            run.context.metric,
            group_ids=run.context.splits.group_ids[ensemble.evaluation_indices],
        )
    token_lengths = None
    if fitted.token_lengths is not None:
        token_lengths = _compute_length_histogram(fitted.token_lengths, "tokens")
    member_metrics = task.compute_summary_metrics(ensemble.member_logits[member_index], targets)
    return {
        "name": result.name,
        "kind": fitted.member.kind,
        "encoder": fitted.member.pretrained_model,
        "reason": result.reason,
        "rows": fitted.train_row_count,
        "seconds": result.seconds,
        "kept": result.name in ensemble.member_weights,
        "weight": ensemble.member_weights.get(result.name, 0.0),
        "max_tokens": fitted.max_tokens,
        "truncated": fitted.truncated_fraction,
        "scores": {split: member_metrics},
        "stack_so_far": {
            "seconds": result.finished_at,
            **task.compute_summary_metrics(cumulative_logits, targets),
        },
        "curve": fitted.curve,
        "parameters": fitted.parameter_counts,
        "lengths": token_lengths,
    }


def _summarize_label_errors(
    dataset: LabeledDataset, ranking: LabelErrorRanking
) -> LabelErrorSummary:
    examples = [
        build_example(
            dataset.inputs.take([flagged.row_index]),
            get_row_location(dataset, flagged.row_index),
            target=dataset.targets[flagged.row_index],
            prediction=flagged.suggestion,
            confidence=flagged.confidence,
        )
        for flagged in ranking["suspects"][:_MAX_LABEL_ERROR_EXAMPLES]
    ]
    return {
        "checked": ranking["checked"],
        "doubted": len(ranking["suspects"]),
        "examples": examples,
        "weak_model_reason": ranking["weak_model_reason"],
    }
