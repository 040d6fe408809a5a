"""A simulation that runs the real planner on synthetic statistics, without training anything."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning import pretrained_models
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.dataset_statistics import DatasetStatistics
from textlathe.classify.planning.encoder_catalog import ENCODER_CATALOG
from textlathe.classify.planning.execution import execute_plan
from textlathe.classify.planning.policy import DEFAULT_POLICY
from textlathe.classify.planning.validation_scheme import choose_validation_scheme
from textlathe.classify.preparation import read_user_recipe
from textlathe.data.splits import FOLD_COUNT
from textlathe.runs.context import RunContext
from textlathe.runs.run_state import RunState
from textlathe.runtime import throughput
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.hub import ModelUnavailableError

DEVICE_COSTS = {
    "float32": throughput.NOMINAL_CPU_FLOAT32_COSTS,
    "bfloat16": throughput.NOMINAL_CPU_BFLOAT16_COSTS,
    "cuda": throughput.NOMINAL_CUDA_COSTS,
}
CATALOG_SIZES = {name: record.size for name, record in ENCODER_CATALOG.items()}
DECODER_SIZES = {
    "tiny-gpt": TransformerSize(3, 128),
    "openai-community/openai-gpt": TransformerSize(12, 768),
}
BASE_SIZE = TransformerSize(12, 768)  # of any other model
BASELINE_SCORE = 0.8


class SimulatedBudget:
    def __init__(self, total_seconds):
        self.total_seconds = total_seconds
        self.elapsed_seconds = 0.0

    @property
    def remaining_seconds(self):
        return self.total_seconds - self.elapsed_seconds


def get_model_description(name, budget):
    size = (CATALOG_SIZES | DECODER_SIZES).get(name, BASE_SIZE)
    return pretrained_models.ModelDescription(size, is_decoder=name in DECODER_SIZES)


def run_simulation(
    budget_seconds=None,
    *,
    row_count=10_000,
    class_count=20,
    token_count=40,
    has_pairs=False,
    is_multilingual=False,
    is_single_label=True,
    has_labels=True,
    positive_fraction=None,
    validation_row_count=0,
    device="bfloat16",
    has_torch=True,
    probe_score=BASELINE_SCORE,
    encoder_scores=None,
    available_encoders=tuple(ENCODER_CATALOG),
    failing_models=(),
    slowdown=1,
    policy=DEFAULT_POLICY,
    run_state=None,
    **option_values,
):
    """Plan a run in which each member takes slowdown times its estimated cost."""
    options = ClassifierOptions(**option_values)
    budget = SimulatedBudget(budget_seconds)
    messages = []
    logger = SimpleNamespace(log_info=messages.append, log_warning=messages.append)
    user_recipe = read_user_recipe(options)
    with pytest.MonkeyPatch.context() as patch:
        sizes = {name: CATALOG_SIZES[name] for name in available_encoders}
        patch.setattr(pretrained_models, "find_available_encoders", lambda *_: sizes)
        patch.setattr(pretrained_models, "read_model_description", get_model_description)
        encoders, decoders = pretrained_models.resolve_pretrained_models(
            user_recipe.members if user_recipe else (), options, budget, logger
        )

    field_count = 2 if has_pairs else 1
    token_counts = np.atleast_1d(token_count)
    context = PlanningContext(
        dataset=DatasetStatistics(
            task_type="multiclass" if is_single_label else "multi_label",
            output_size=class_count,
            character_counts=np.stack([4 * token_counts // field_count] * field_count, axis=1),
            token_counts=token_counts,
            is_single_label=is_single_label,
            is_multilingual=is_multilingual,
            has_labels=has_labels,
            positive_fraction=positive_fraction,
        ),
        operation_costs=DEVICE_COSTS[device],
        embedding_speedup=1 if device == "cuda" else 2,
        has_torch=has_torch,
        is_timed=budget_seconds is not None,
        row_count=row_count,
        encoders=encoders,
        decoders=decoders,
        policy=policy,
    )
    recipe = user_recipe or choose_validation_scheme(
        context, options, budget_seconds, validation_row_count
    )
    # The sizes of the splits that such a dataset would get.
    holdout_row_count = min(recipe.holdout_rows, validation_row_count or row_count // FOLD_COUNT)
    if validation_row_count:
        row_count += holdout_row_count
    context = replace(
        context,
        row_count=row_count,
        holdout_row_count=holdout_row_count,
        fold_count=FOLD_COUNT if recipe.cross_validate and not validation_row_count else 1,
        min_row_count=min(row_count, holdout_row_count + FOLD_COUNT * class_count),
    )

    planned_members = []

    def train_member(planned):
        member = planned.member
        if member.pretrained_model in failing_models:
            raise ModelUnavailableError(member.pretrained_model, "the download failed")
        planned_members.append(planned)
        budget.elapsed_seconds += slowdown * member.cost(context)
        if planned.deadline is not None and member.pretrained_model is not None:
            budget.elapsed_seconds = min(budget.elapsed_seconds, planned.deadline)
        if member.kind != "probe":
            return BASELINE_SCORE
        return (encoder_scores or {}).get(member.encoder, probe_score)

    run_context = RunContext(budget=budget, logger=logger, run_state=run_state or RunState())
    execute_plan(context, recipe, options, run_context, train_member)
    return SimpleNamespace(
        context=context,
        recipe=recipe,
        planned_members=planned_members,
        members=[planned.member for planned in planned_members],
        kinds=[planned.member.kind for planned in planned_members],
        messages=messages,
        elapsed_seconds=budget.elapsed_seconds,
    )


@pytest.fixture(scope="session")
def simulate_plan():
    return run_simulation
