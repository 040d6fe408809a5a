"""Choose how members are validated, before the data is split."""

from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.budget import estimate_reference_row_seconds
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.recipe import ClassifierRecipe
from textlathe.inference.cascade import MIN_CASCADE_ROW_COUNT


def choose_validation_scheme(
    context: PlanningContext,
    options: ClassifierOptions,
    budget_seconds: float | None,
    validation_row_count: int,
) -> ClassifierRecipe:
    """Return a recipe without members that sets holdout_rows, cross_validate and large_gain.

    validation_row_count is the size of the user's validation data, or 0 if there is none.
    """
    policy = context.policy.validation
    rare_label_policy = context.policy.rare_label
    rare_label_row_count = context.count_rows_for_positives(rare_label_policy.min_holdout_count)
    if validation_row_count:
        holdout_row_count = min(validation_row_count, policy.max_validation_row_count)
    else:
        bounded_count = policy.holdout_row_count.clamp(context.row_count // policy.holdout_divisor)
        max_count = context.row_count // policy.min_holdout_divisor
        if rare_label_row_count <= max_count:  # Otherwise cross-validation supplies the rows.
            bounded_count = max(bounded_count, rare_label_row_count)
        holdout_row_count = max(min(bounded_count, max_count), 1)
    if budget_seconds is not None:
        holdout_seconds = policy.holdout_budget_fraction * budget_seconds
        affordable_count = int(holdout_seconds / estimate_reference_row_seconds(context))
        holdout_row_count = min(holdout_row_count, max(affordable_count, MIN_CASCADE_ROW_COUNT))

    is_small = (
        context.row_count <= policy.max_cross_validation_row_count
        and context.row_count * context.dataset.output_size
        <= policy.max_cross_validation_logit_count
    )
    needs_folds = is_small or holdout_row_count < rare_label_row_count
    large_gain = context.policy.ensemble.min_large_encoder_gain
    if context.rare_label_fraction is not None:  # Accuracy cannot gain more than that fraction.
        large_gain *= context.rare_label_fraction / rare_label_policy.max_fraction
    keeps_large_encoders = context.is_timed or bool(options.encoders)
    return ClassifierRecipe(
        holdout_rows=holdout_row_count,
        # A cross-encoder scores only the holdout, so the stacker could not use other folds.
        cross_validate=needs_folds and not context.needs_cross_encoder,
        large_gain=0 if keeps_large_encoders else round(large_gain, 6),
    )
