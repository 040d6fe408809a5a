"""Validate a run's data and options, split the rows, and build the context for fitting members."""

from dataclasses import replace

import numpy as np

from textlathe.classify.members import FitContext, get_member_class
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.dataset_statistics import compute_dataset_statistics
from textlathe.classify.planning.machine_costs import (
    estimate_embedding_speedup,
    estimate_operation_costs,
)
from textlathe.classify.planning.pretrained_models import resolve_pretrained_models
from textlathe.classify.planning.torch_notice import warn_if_torch_would_be_used
from textlathe.classify.planning.validation_scheme import choose_validation_scheme
from textlathe.classify.recipe import ClassifierRecipe, apply_member_overrides, validate_overrides
from textlathe.classify.row_weights import compute_row_weights, select_emphasized_rows
from textlathe.classify.splitting import split_rows
from textlathe.data.dataset import LabeledDataset
from textlathe.data.diagnostics import warn_data_issues
from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import group_rows
from textlathe.errors import InputError
from textlathe.runs.context import RunContext
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.extras import is_torch_installed, require_torch
from textlathe.runtime.formatting import format_count
from textlathe.runtime.hardware import detect_hardware
from textlathe.tasks.base import Task
from textlathe.tasks.classification import ClassificationTask


def prepare_fit_context(
    dataset: LabeledDataset,
    validation: LabeledDataset | None,
    options: ClassifierOptions,
    run_context: RunContext,
) -> tuple[ClassifierRecipe, FitContext]:
    """Return the run's recipe and the context in which its members are fitted.

    The recipe has members only if --recipe supplied them. Otherwise the planner chooses them.
    """
    budget = run_context.budget
    logger = run_context.logger
    task = dataset.infer_task(options.positive_label)
    warn_data_issues(dataset, logger.log_warning)
    if not any(text.strip() for field in dataset.inputs.text_fields for text in field):
        raise InputError(f"{dataset.name}: every text is empty. Is the text column the right one?")
    validate_overrides(options)
    validate_torch_options(options)
    user_recipe = read_user_recipe(options)
    hardware = detect_hardware(options.device)
    recipe_members = user_recipe.members if user_recipe else ()
    encoders, decoders = resolve_pretrained_models(recipe_members, options, budget, logger)
    for decoder in decoders:
        require_torch(f"The language model {decoder}")

    is_timed = budget.total_seconds is not None
    train_row_count = len(dataset.inputs)
    operation_costs = estimate_operation_costs(
        hardware, is_timed, is_default_plan=not (options.models or user_recipe)
    )
    planning = PlanningContext(
        dataset=compute_dataset_statistics(dataset, task, detect_language=bool(encoders)),
        operation_costs=operation_costs,
        embedding_speedup=estimate_embedding_speedup(hardware, operation_costs, is_timed),
        is_timed=is_timed,
        row_count=train_row_count,
        encoders=encoders,
        decoders=decoders,
        has_torch=is_torch_installed(),
    )
    inputs, targets, user_group_ids = _append_validation_rows(dataset, validation, task, logger)
    recipe = user_recipe or choose_validation_scheme(
        planning, options, budget.total_seconds, validation_row_count=len(inputs) - train_row_count
    )
    recipe = _finalize_recipe(recipe, task, options, run_context)

    stratification_keys = task.get_stratification_keys(targets)
    groups = group_rows(
        inputs,
        stratification_keys,
        user_group_ids,
        find_near_duplicates=recipe.group_near_duplicates,
    )
    is_emphasized = select_emphasized_rows(dataset)
    splits = split_rows(
        dataset, groups, stratification_keys, recipe, logger, is_pinned=is_emphasized
    )
    splits = splits.prioritize_rows(np.flatnonzero(is_emphasized))
    planning = replace(
        planning,
        row_count=len(splits.row_order),
        holdout_row_count=len(splits.holdout),
        fold_count=len(splits.folds),
        min_row_count=splits.min_row_count,
    )
    warn_if_torch_would_be_used(planning, options, run_context)
    return recipe, FitContext(
        texts=inputs,
        targets=targets,
        task=task,
        metric=recipe.metric,
        splits=splits,
        planning=planning,
        hardware=hardware,
        seed=recipe.seed,
        budget=budget,
        logger=logger,
        distributed=run_context.distributed,
        metrics_logger=run_context.metrics_logger,
        checkpoint_directory=run_context.run_state.directory,
        weights=compute_row_weights(dataset.weights, is_emphasized, stratification_keys),
    )


def validate_torch_options(options: ClassifierOptions) -> None:
    """On a base install, raise InputError if options ask for anything that needs torch."""
    if options.device not in (None, "cpu"):
        require_torch(f"The device {options.device!r}")
    recipe = read_user_recipe(options) or ClassifierRecipe()
    member_classes = [get_member_class(kind) for kind in options.models]
    for member_class in member_classes or [type(member) for member in recipe.members]:
        if member_class.capabilities.needs_torch:
            require_torch(f"The model {member_class.kind!r}")
    if options.settings.get("stack.kind", recipe.stack.kind) == "network":
        require_torch("The stack of kind 'network'")


def read_user_recipe(options: ClassifierOptions) -> ClassifierRecipe | None:
    """Return the recipe that --recipe names, with --encoder and the member settings applied."""
    if options.recipe is None:
        return None
    recipe = ClassifierRecipe.read(options.recipe)
    pretrained_models = {member.pretrained_model for member in recipe.members} - {None}
    can_replace_model = len(options.encoders) == 1 and len(pretrained_models) == 1
    if options.models or (options.encoders and not can_replace_model):
        raise InputError(
            "A recipe names its own members: omit --model. One --encoder can replace a "
            "recipe's only pretrained model."
        )
    members = list(recipe.members)
    if options.encoders:
        members = [member.replace_pretrained_model(options.encoders[0]) for member in members]
    return recipe.replace(
        members=tuple(apply_member_overrides(member, options) for member in members)
    )


def _finalize_recipe(
    recipe: ClassifierRecipe, task: Task, options: ClassifierOptions, run_context: RunContext
) -> ClassifierRecipe:
    """Return recipe with the task's default metric, the overrides and a stable holdout."""
    if "metric" not in recipe.model_fields_set:
        recipe = recipe.replace(metric=task.default_metric)
    recipe = recipe.apply_options(options)
    # A timed run's holdout depends on the measured speed, which differs between processes and
    # after a resume. The main process's first choice therefore applies to all of them.
    validation_scheme = run_context.run_state.get_or_compute(
        "validation scheme",
        lambda: {"holdout_rows": recipe.holdout_rows, "cross_validate": recipe.cross_validate},
    )
    return recipe.replace(**run_context.distributed.broadcast_object(validation_scheme))


def _append_validation_rows(
    dataset: LabeledDataset,
    validation: LabeledDataset | None,
    task: ClassificationTask,
    logger: ProgressLogger,
) -> tuple[InputBatch, IntArray, IntArray | None]:
    """Return the inputs, encoded targets and user's groups of the training and validation rows.

    Unusable validation rows are omitted. If that is all of them, the run proceeds as if there were
    no validation data.
    """
    if validation is None:
        targets, _ = task.encode_targets(dataset.targets)
        return dataset.inputs, targets, dataset.group_ids
    train_row_count = len(dataset.targets)
    inputs = InputBatch.concatenate([dataset.inputs, validation.inputs])
    targets, _ = task.encode_targets(dataset.targets + validation.targets)
    has_unknown_label = task.has_unknown_label(targets[train_row_count:])
    if has_unknown_label.all():
        raise InputError(f"{validation.name}: none of its labels occurs in {dataset.name}.")
    is_duplicate = np.array(validation.inputs.is_contained_in(dataset.inputs))
    for is_excluded, cause in (
        (has_unknown_label, "whose label is not in the training data"),
        (is_duplicate, "whose text is also in the training data"),
    ):
        if is_excluded.any():
            excluded_rows = format_count(int(is_excluded.sum()), "validation row")
            logger.log_warning(f"Excluded {excluded_rows} {cause}.")
    validation_indices = train_row_count + np.flatnonzero(~(has_unknown_label | is_duplicate))
    row_indices = np.concatenate([np.arange(train_row_count), validation_indices])
    group_ids = None if len(validation_indices) else dataset.group_ids
    if dataset.group_ids is not None and validation.group_ids is not None:
        group_ids = np.concatenate([dataset.group_ids, validation.group_ids])[row_indices]
    return inputs.take(row_indices), task.drop_unknown_labels(targets[row_indices]), group_ids
