"""Decide how much each fitted member must add to the stack to be kept."""

import math
from collections.abc import Sequence

from textlathe.classify.members import Member
from textlathe.classify.planning.context import PlanningContext
from textlathe.inference.cascade import MIN_CASCADE_ROW_COUNT
from textlathe.runtime.cost_model import TransformerSize


def find_large_encoders(members: Sequence[Member], context: PlanningContext) -> list[int]:
    """Return the indices of the members that are much larger than the smallest transformer."""
    sizes = _get_transformer_sizes(members, context)
    return [
        index
        for index, size in sizes.items()
        if any(context.is_much_larger(size, other_size) for other_size in sizes.values())
    ]


def compute_required_reductions(
    members: Sequence[Member], context: PlanningContext, stacked_row_count: int
) -> dict[int, float]:
    """Return the argument required_reductions of `find_redundant_member`."""
    policy = context.policy.ensemble
    doubtful_indices = find_large_encoders(members, context)
    has_pretrained_model = [member.pretrained_model is not None for member in members]
    if context.train_row_count < policy.min_unpretrained_row_count and any(has_pretrained_model):
        doubtful_indices += [index for index, has in enumerate(has_pretrained_model) if not has]
    reductions = dict.fromkeys(doubtful_indices, policy.significant_loss_reduction)
    if stacked_row_count >= MIN_CASCADE_ROW_COUNT:
        reductions |= dict.fromkeys(_find_cascade_members(members, context), -math.inf)
    return reductions


def _find_cascade_members(members: Sequence[Member], context: PlanningContext) -> list[int]:
    """Return the indices of the members that let most rows of an export bypass slower ones."""
    sizes = _get_transformer_sizes(members, context)
    if not sizes:
        return []
    indices = []
    for index, member in enumerate(members):
        size = member.get_inference_size(context)
        is_static_table = size is not None and size.is_static
        if is_static_table or (index == 0 and member.pretrained_model is None):
            indices.append(index)
    parameter_counts = {index: size.parameter_count for index, size in sizes.items()}
    if len(set(parameter_counts.values())) > 1:
        indices.append(min(parameter_counts, key=parameter_counts.__getitem__))
    return indices


def _get_transformer_sizes(
    members: Sequence[Member], context: PlanningContext
) -> dict[int, TransformerSize]:
    sizes = (member.get_inference_size(context) for member in members)
    return {
        index: size for index, size in enumerate(sizes) if size is not None and not size.is_static
    }
