"""Compute the time that the remaining stages of a plan may use."""

from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.state import PlannerState
from textlathe.runtime.time_budget import TimeBudget

# The cost of finishing a run. A "read" is OperationCosts.seconds_per_random_read.
_SAVING_SECONDS = 1
_HASHING_READS_PER_ROW = 2000
_STACKING_READS_PER_LOGIT = 4000


def compute_remaining_seconds(
    context: PlanningContext, state: PlannerState, budget: TimeBudget
) -> float:
    """Return the seconds that remain for members. The result is negative after an overrun.

    A run without a deadline counts estimates instead of wall time, so its plan is reproducible.
    """
    if context.is_timed:
        return budget.remaining_seconds - estimate_finalization_seconds(context)
    return get_default_budget(context) - state.estimated_seconds


def get_default_budget(context: PlanningContext) -> float:
    """Return the seconds for which a run without --time is planned."""
    policy = context.policy.budget
    row_seconds = estimate_reference_row_seconds(context)
    return policy.default_seconds.clamp(
        policy.default_forward_passes * context.row_count * row_seconds
    )


def estimate_reference_row_seconds(context: PlanningContext) -> float:
    """Return the forward time of one row in the policy's reference encoder."""
    policy = context.policy.budget
    return context.estimate_forward_seconds(policy.reference_size, policy.reference_max_tokens)


def estimate_finalization_seconds(context: PlanningContext) -> float:
    """Return the time to fit the stacker, hash the rows, and save the model with its report."""
    stacked_row_count = context.row_count if context.fold_count > 1 else context.holdout_row_count
    read_count = (
        stacked_row_count * context.dataset.output_size * _STACKING_READS_PER_LOGIT
        + context.row_count * _HASHING_READS_PER_ROW
    )
    return _SAVING_SECONDS + read_count * context.operation_costs.seconds_per_random_read
