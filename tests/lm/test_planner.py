import pytest

from textlathe.lm import planner
from textlathe.lm.cost_model import DecoderCostModel
from textlathe.lm.recipe import LMRecipe
from textlathe.runtime import throughput
from textlathe.runtime.cost_model import TransformerSize

DEVICE_COSTS = {
    "float32": throughput.NOMINAL_CPU_FLOAT32_COSTS,
    "bfloat16": throughput.NOMINAL_CPU_BFLOAT16_COSTS,
    "cuda": throughput.NOMINAL_CUDA_COSTS,
}
# The size and the vocabulary size of pretrained models.
BASE_MODELS = {
    "native": (TransformerSize(3, 128), 2048),
    "distilgpt2": (TransformerSize(6, 768), 50_257),
    "gpt2-medium": (TransformerSize(24, 1024), 50_257),
}


def plan_recipe(corpus_bytes, seconds, device="bfloat16", base=None):
    """Run the planner's phases for a corpus with 4 bytes per token."""
    context = planner.LMPlanningContext(
        operation_costs=DEVICE_COSTS[device],
        is_cpu=device != "cuda",
        is_timed=seconds is not None,
        budget_seconds=seconds or planner.get_default_budget(corpus_bytes),
    )
    token_count = corpus_bytes // 4
    if base is None:
        recipe = planner.plan_data_and_tokenizer(LMRecipe(), context, corpus_bytes)
        vocabulary_size = recipe.tokenizer.size
        config = planner.select_model_config(recipe, context, token_count, vocabulary_size)
        recipe = recipe.replace(model=config)
        cost_model = planner.create_cost_model(config, context, vocabulary_size, config.context)
    else:
        size, vocabulary_size = BASE_MODELS[base]
        cost_model = DecoderCostModel(
            operation_costs=context.operation_costs,
            layer_count=size.layer_count,
            hidden_size=size.hidden_size,
            hidden_parameter_count=size.parameter_count,
            vocabulary_size=vocabulary_size,
            sequence_length=256,
        )
        recipe = planner.plan_continuation(
            LMRecipe(base=base), context, cost_model, corpus_bytes, is_native=base == "native"
        )
    validation_token_count = min(token_count // 20 + 1, 50_000)
    return planner.plan_training(recipe, context, cost_model, token_count, validation_token_count)


def format_schedule(recipe):
    training = recipe.training
    return (
        f"{training.steps}x{training.step_rows} rows, validate every {training.validate_every}, "
        f"decay {training.weight_decay}, dropout {recipe.model.dropout}, "
        f"sample {recipe.data.most_bytes}"
    )


def test_plan_scales_with_the_budget_and_the_corpus():
    short = plan_recipe(4 * 10**9, 60)
    long = plan_recipe(4 * 10**9, 3600)
    small = plan_recipe(4 * 10**5, 3600)
    assert short.model.width < long.model.width > small.model.width
    assert short.tokenizer.size < long.tokenizer.size > small.tokenizer.size
    assert short.data.most_bytes < long.data.most_bytes
    assert small.data.most_bytes is None
    assert long.model.dropout == 0 < small.model.dropout
    assert long.training.weight_decay < small.training.weight_decay


@pytest.mark.parametrize(
    ("corpus_bytes", "seconds", "device", "expected_sizes", "expected_schedule"),
    [
        (
            20_000,
            None,
            "float32",
            (2, 64, 128, 512),
            "235x4 rows, validate every 12, decay 1.5, dropout 0.12, sample None",
        ),
        (
            1_000_000,
            None,
            "float32",
            (3, 128, 256, 2048),
            "1756x4 rows, validate every 88, decay 1.5, dropout 0.07, sample None",
        ),
        (
            1_000_000,
            None,
            "cuda",
            (3, 128, 256, 2048),
            "367x64 rows, validate every 19, decay 1.5, dropout 0.12, sample None",
        ),
        (
            5_000_000,
            600,
            "bfloat16",
            (4, 256, 256, 4096),
            "7883x8 rows, validate every 263, decay 0.63, dropout 0.08, sample None",
        ),
        (
            100_000_000,
            60,
            "bfloat16",
            (3, 128, 256, 8192),
            "4046x4 rows, validate every 565, decay 0.06, dropout 0.0, sample 33554432",
        ),
        (
            100_000_000,
            3600,
            "bfloat16",
            (6, 320, 256, 32768),
            "11644x16 rows, validate every 389, decay 0.029, dropout 0.0, sample None",
        ),
        (
            4_000_000_000,
            3600,
            "cuda",
            (8, 512, 512, 32768),
            "17257x32 rows, validate every 576, decay 0.014, dropout 0.0, sample None",
        ),
    ],
)
def test_new_model_plan_matches_golden_values(
    corpus_bytes, seconds, device, expected_sizes, expected_schedule
):
    recipe = plan_recipe(corpus_bytes, seconds, device)
    model = recipe.model
    assert (model.layers, model.width, model.context, recipe.tokenizer.size) == expected_sizes
    assert format_schedule(recipe) == expected_schedule


@pytest.mark.parametrize(
    ("corpus_bytes", "seconds", "device", "base", "expected_learning_rate", "expected_schedule"),
    [
        (
            1_000_000,
            600,
            "bfloat16",
            "native",
            0.003,
            "733x4 rows, validate every 37, decay 2.8, dropout 0.02, sample None",
        ),
        (
            1_000_000,
            600,
            "bfloat16",
            "distilgpt2",
            0.0002,
            "733x4 rows, validate every 74, decay 0.01, dropout 0.02, sample None",
        ),
        (
            100_000_000,
            None,
            "cuda",
            "gpt2-medium",
            0.00015,
            "150x64 rows, validate every 21, decay 0.01, dropout 0.0, sample 33554432",
        ),
    ],
)
def test_continuation_plan_matches_golden_values(
    corpus_bytes, seconds, device, base, expected_learning_rate, expected_schedule
):
    recipe = plan_recipe(corpus_bytes, seconds, device, base)
    assert recipe.training.learning_rate == expected_learning_rate
    assert format_schedule(recipe) == expected_schedule
