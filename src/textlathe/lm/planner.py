"""Derive a language model's default recipe from the corpus size, the device and the budget.

Planning has three phases, because each needs a result of the previous one:

1. `plan_data_and_tokenizer`, from the size of the corpus in bytes.
2. `select_model_config`, from the token count and the vocabulary size.
3. `plan_training`, from the model's cost.

For a pretrained model, `plan_continuation` replaces the first two. Every function is pure, and
every constant is in lm/policy.py.
"""

import math
from dataclasses import dataclass

from textlathe.lm.cost_model import DecoderCostModel
from textlathe.lm.policy import DEFAULT_POLICY, LMPlannerPolicy
from textlathe.lm.recipe import DataConfig, LMRecipe
from textlathe.nn.decoders.gpt import GPTConfig
from textlathe.runtime.throughput import OperationCosts

_ATTENTION_MATRIX_COUNT = 4  # query, key, value and output
_FEED_FORWARD_MATRIX_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class LMPlanningContext:
    """The device, the budget and the user's overrides, as the planner sees them."""

    operation_costs: OperationCosts
    is_cpu: bool
    is_timed: bool  # whether budget_seconds is a deadline, or only the default target
    budget_seconds: float
    overridden_keys: frozenset[str] = frozenset()  # the recipe keys that the user set
    policy: LMPlannerPolicy = DEFAULT_POLICY


def get_default_budget(corpus_bytes: int, policy: LMPlannerPolicy = DEFAULT_POLICY) -> float:
    """Return the seconds for which a run without --time is planned."""
    return policy.default_budget_seconds.clamp(corpus_bytes * policy.default_seconds_per_byte)


def plan_data_and_tokenizer(
    recipe: LMRecipe, context: LMPlanningContext, corpus_bytes: int
) -> LMRecipe:
    """Return recipe with the corpus sample, the holdout and the tokenizer of a new model."""
    policy = context.policy
    tokenizer = recipe.tokenizer
    token_count = corpus_bytes // policy.bytes_per_token
    # A provisional model, since the actual one depends on the tokenizer.
    config = select_model_config(recipe, context, token_count, tokenizer.size)
    cost_model = create_cost_model(config, context, tokenizer.size, config.context)
    if tokenizer.kind == "word":
        tokenizer = tokenizer.replace(size=policy.word_vocabulary_size)
    else:
        read_tokens = min(_estimate_affordable_tokens(recipe, context, cost_model), token_count)
        vocabulary_size = _round_to_power_of_two(policy.vocabulary_scale * math.sqrt(read_tokens))
        sample_bytes = max(
            _round_to_power_of_two(context.budget_seconds * policy.tokenizer_bytes_per_second),
            policy.min_tokenizer_sample_bytes,
        )
        tokenizer = tokenizer.replace(
            size=policy.vocabulary_size.clamp(vocabulary_size),
            sample_bytes=min(sample_bytes, tokenizer.sample_bytes),
        )
    data = _plan_data(recipe, context, cost_model, corpus_bytes)
    return recipe.replace(data=data, tokenizer=tokenizer)


def select_model_config(
    recipe: LMRecipe, context: LMPlanningContext, token_count: int, vocabulary_size: int
) -> GPTConfig:
    """Return the largest model that the budget and the corpus support, or else the smallest."""
    policy = context.policy
    for layer_count, hidden_size in reversed(policy.model_sizes):
        config = build_model_config(layer_count, hidden_size, recipe.data, policy)
        cost_model = create_cost_model(config, context, vocabulary_size, config.context)
        affordable_tokens = _estimate_affordable_tokens(recipe, context, cost_model)
        max_parameter_count = min(
            affordable_tokens / policy.min_tokens_per_parameter,
            token_count * policy.max_parameters_per_corpus_token,
        )
        if cost_model.hidden_parameter_count <= max_parameter_count:
            break
    return config


def build_model_config(
    layer_count: int, hidden_size: int, data: DataConfig, policy: LMPlannerPolicy = DEFAULT_POLICY
) -> GPTConfig:
    """Return a GPT of this size, whose other dimensions follow from hidden_size."""
    context_length = policy.max_context_length
    for max_hidden_size, length in policy.context_length_by_hidden_size:
        if hidden_size <= max_hidden_size:
            context_length = length
            break
    if data.protocol == "gpt1":
        context_length = policy.gpt1_context_length
    head_count = 1
    if hidden_size % policy.head_size == 0:
        head_count = max(hidden_size // policy.head_size, policy.min_head_count)
    # Not validated here, because the user's overrides may still change the dimensions.
    return GPTConfig.model_construct(
        layers=layer_count,
        width=hidden_size,
        heads=head_count,
        feed_forward=policy.feed_forward_ratio * hidden_size,
        context=context_length,
    )


def create_cost_model(
    config: GPTConfig, context: LMPlanningContext, vocabulary_size: int, sequence_length: int
) -> DecoderCostModel:
    """Return the cost model of a GPT that has not been built yet."""
    layer_parameter_count = config.width * (
        _ATTENTION_MATRIX_COUNT * config.width + _FEED_FORWARD_MATRIX_COUNT * config.feed_forward
    )
    return DecoderCostModel(
        operation_costs=context.operation_costs,
        layer_count=config.layers,
        hidden_size=config.width,
        hidden_parameter_count=config.layers * layer_parameter_count,
        vocabulary_size=vocabulary_size,
        sequence_length=sequence_length,
    )


def plan_continuation(
    recipe: LMRecipe,
    context: LMPlanningContext,
    cost_model: DecoderCostModel,
    corpus_bytes: int,
    is_native: bool,
) -> LMRecipe:
    """Return recipe with the data and the optimizer for a pretrained model.

    is_native says whether the model is a GPT that textlathe initialized.
    """
    policy = context.policy
    if is_native:
        training = policy.native_continuation
    else:
        training = policy.external_continuation
        width_scale = min(1, policy.external_reference_hidden_size / cost_model.hidden_size)
        learning_rate = _round_to_two_digits(training.learning_rate * width_scale)
        training = training.replace(learning_rate=learning_rate)
        recipe = recipe.replace(softmax_samples=0)
    data = _plan_data(recipe, context, cost_model, corpus_bytes)
    return recipe.replace(data=data, training=training)


def plan_training(
    recipe: LMRecipe,
    context: LMPlanningContext,
    cost_model: DecoderCostModel,
    token_count: int,
    validation_token_count: int,
) -> LMRecipe:
    """Return recipe with the step size, step count, validation interval and regularization."""
    policy = context.policy
    training = recipe.training
    if recipe.softmax_samples and "softmax_samples" not in context.overridden_keys:
        sample_count = cost_model.hidden_parameter_count // (
            cost_model.hidden_size * policy.hidden_to_sampled_parameter_ratio
        )
        recipe = recipe.replace(softmax_samples=max(recipe.softmax_samples, sample_count))

    # These two count a token again in each epoch.
    max_epochs = policy.max_continuation_epochs if recipe.base else policy.max_epochs
    max_tokens: float = token_count * max_epochs
    planned_tokens = min(_estimate_affordable_tokens(recipe, context, cost_model), max_tokens)
    if "training.epochs" in context.overridden_keys:
        max_tokens = training.epochs * token_count
        planned_tokens = min(planned_tokens, max_tokens) if context.is_timed else max_tokens

    if "training.step_rows" not in context.overridden_keys:
        step_rows = _choose_step_tokens(context, planned_tokens) / cost_model.sequence_length
        training = training.replace(step_rows=_round_to_power_of_two(step_rows))
    step_tokens = training.step_rows * cost_model.sequence_length

    step_count = max(planned_tokens / step_tokens, policy.min_step_count)
    if context.is_timed:
        step_seconds = cost_model.estimate_step_seconds(step_tokens, recipe.softmax_samples)
        step_count = min(step_count, context.budget_seconds / step_seconds)
    step_count = max(training.steps or step_count, 1)
    extended_step_count = min(policy.timed_step_multiplier * step_count, max_tokens / step_tokens)
    max_step_count = max(extended_step_count, step_count)

    validation_seconds = cost_model.estimate_evaluation_seconds(validation_token_count)
    validation_interval = _choose_validation_interval(context, step_count, validation_seconds)
    batch_tokens = policy.cpu_batch_tokens
    if not context.is_cpu:
        batch_tokens = policy.gpu_batch_elements // cost_model.hidden_size
    training = training.replace(
        steps=math.ceil(max_step_count if context.is_timed else step_count),
        validate_every=math.ceil(validation_interval or max_step_count),
        batch_tokens=batch_tokens,
    )
    epochs = max(step_count * step_tokens / token_count, 1)
    return _plan_regularization(recipe.replace(training=training), policy, epochs, step_count)


def _choose_step_tokens(context: LMPlanningContext, planned_tokens: float) -> float:
    policy = context.policy
    efficient_tokens = (
        policy.cpu_efficient_step_tokens if context.is_cpu else policy.gpu_efficient_step_tokens
    )
    short_run_tokens = max(planned_tokens / policy.target_step_count, policy.min_step_tokens)
    min_tokens = min(efficient_tokens, short_run_tokens)
    return max(policy.step_token_scale * math.sqrt(planned_tokens), min_tokens)


def _choose_validation_interval(
    context: LMPlanningContext, step_count: float, validation_seconds: float
) -> float | None:
    """Return the steps between validations, or None to validate only the last step."""
    policy = context.policy
    affordable_count = (
        policy.validation_budget_fraction * context.budget_seconds / validation_seconds
    )
    if affordable_count < policy.validation_count.minimum:
        return None
    return step_count / min(
        affordable_count,
        policy.validation_count.maximum,
        step_count / policy.min_steps_between_validations,
    )


def _plan_regularization(
    recipe: LMRecipe, policy: LMPlannerPolicy, epochs: float, step_count: float
) -> LMRecipe:
    """Return recipe with input noise, dropout and weight decay that grow with epochs."""
    doubling_count = max(math.log2(epochs) - policy.unregularized_epoch_doublings, 0)
    strength = min(doubling_count / policy.regularization_ramp_doublings, 1)
    weight_decay = policy.adamw_weight_decay
    if recipe.training.muon_rate:
        decays_per_epoch = policy.decays_per_epoch * epochs**policy.decay_epoch_exponent
        decay_per_step = min(decays_per_epoch * epochs / step_count, policy.max_decay_per_step)
        weight_decay = decay_per_step / recipe.training.learning_rate
    # Rounded, to keep the saved recipe readable.
    return recipe.replace(
        data=recipe.data.replace(noise=round(policy.max_input_noise * strength, ndigits=2)),
        model=recipe.model.replace(dropout=round(policy.max_dropout * strength, ndigits=2)),
        training=recipe.training.replace(weight_decay=_round_to_two_digits(weight_decay)),
    )


def _plan_data(
    recipe: LMRecipe, context: LMPlanningContext, cost_model: DecoderCostModel, corpus_bytes: int
) -> DataConfig:
    """Return recipe.data with the sizes of the training sample and the holdout.

    Both are powers of two, so that a similar run finds its tokens in the cache.
    """
    policy = context.policy
    affordable_tokens = _estimate_affordable_tokens(recipe, context, cost_model)
    sample_bytes = _round_to_power_of_two(
        policy.corpus_sample_multiplier * affordable_tokens * policy.bytes_per_token
    )
    has_explicit_length = not context.is_timed and bool(
        context.overridden_keys & {"training.epochs", "training.steps"}
    )
    is_sampled = (
        policy.min_corpus_reduction * sample_bytes < corpus_bytes and not has_explicit_length
    )

    validation_seconds = (
        policy.validation_budget_fraction / policy.validation_count.minimum * context.budget_seconds
    )
    holdout_tokens = validation_seconds / cost_model.estimate_evaluation_seconds(token_count=1)
    holdout_bytes = max(
        _round_to_power_of_two(holdout_tokens * policy.bytes_per_token), policy.min_holdout_bytes
    )
    return recipe.data.replace(
        most_bytes=sample_bytes if is_sampled else None,
        holdout_bytes=min(holdout_bytes, DataConfig().holdout_bytes),
    )


def _estimate_affordable_tokens(
    recipe: LMRecipe, context: LMPlanningContext, cost_model: DecoderCostModel
) -> float:
    """Return the number of tokens that the model can train on within the budget."""
    policy = context.policy
    step_tokens = (
        policy.cpu_reference_step_tokens if context.is_cpu else policy.gpu_reference_step_tokens
    )
    step_seconds = cost_model.estimate_step_seconds(step_tokens, recipe.softmax_samples)
    return context.budget_seconds * step_tokens / step_seconds


def _round_to_power_of_two(value: float) -> int:
    return 1 << round(math.log2(max(value, 1)))


def _round_to_two_digits(value: float) -> float:
    """Return value rounded to two significant digits."""
    return float(f"{value:.2g}")
