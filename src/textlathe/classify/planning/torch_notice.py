"""Tell the user of a base install when the plan would have fine-tuned a model."""

from dataclasses import replace

from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.budget import get_default_budget
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.simulation import simulate_plan
from textlathe.runs.context import RunContext
from textlathe.runtime.extras import TORCH_INSTALL_HINT


def warn_if_torch_would_be_used(
    context: PlanningContext, options: ClassifierOptions, run_context: RunContext
) -> None:
    """Log a warning if the same run with the torch extra would train a member that needs it."""
    if context.has_torch or options.recipe is not None:
        return
    torch_context = replace(context, has_torch=True)
    seconds = run_context.budget.total_seconds or get_default_budget(torch_context)
    members = simulate_plan(torch_context, options, seconds)
    if any(member.capabilities.needs_torch for member in members):
        run_context.logger.log_warning(
            "With the torch extra, this run would also fine-tune an encoder, which can be more "
            f"accurate. {TORCH_INSTALL_HINT}"
        )
