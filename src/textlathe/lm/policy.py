"""Every threshold and coefficient from which lm/planner.py derives the default recipe."""

# The defaults are immutable, so instances can share them.
# ruff: noqa: RUF009

from dataclasses import dataclass

from textlathe.lm.recipe import LMTrainingConfig
from textlathe.runtime.bounds import Bounds
from textlathe.runtime.cost_model import TransformerSize


@dataclass(frozen=True, kw_only=True)
class LMPlannerPolicy:
    """The language model planner's constants, in the order in which it uses them."""

    # Budget

    # A run without --time is planned for 20 s per MB of corpus, within 1 to 10 minutes.
    default_seconds_per_byte: float = 20e-6
    default_budget_seconds: Bounds[float] = Bounds(60, 600)
    # A timed run gets this multiple of the estimated steps, in case the machine is faster.
    timed_step_multiplier: float = 1.5
    # The typical step sizes at which throughput is estimated, before step_rows is known.
    cpu_reference_step_tokens: int = 2048
    gpu_reference_step_tokens: int = 32_768

    # Data and tokenizer

    bytes_per_token: int = 4  # assumed until the tokenizer exists
    # A large corpus is sampled down to this multiple of the tokens that the budget can train on,
    corpus_sample_multiplier: float = 3
    # but only if that shrinks it by more than this factor.
    min_corpus_reduction: float = 2
    min_holdout_bytes: int = 8192
    word_vocabulary_size: int = 30_000
    # A token must occur often enough to be learned, so a subword vocabulary has this multiple of
    # the square root of the distinct training tokens.
    vocabulary_scale: float = 5
    vocabulary_size: Bounds[int] = Bounds(512, 32_768)
    # The tokenizer's training sample grows with the budget, which bounds its share of the time.
    tokenizer_bytes_per_second: float = 40_000
    min_tokenizer_sample_bytes: int = 1_000_000

    # Model

    model_sizes: tuple[TransformerSize, ...] = (
        TransformerSize(2, 64),
        TransformerSize(2, 128),
        TransformerSize(3, 128),
        TransformerSize(3, 192),
        TransformerSize(4, 192),
        TransformerSize(4, 256),
        TransformerSize(6, 256),
        TransformerSize(6, 320),
        TransformerSize(6, 384),
        TransformerSize(8, 512),
        TransformerSize(10, 640),
        TransformerSize(12, 768),
    )
    # A model must train on this many tokens per weight before it beats the next smaller one.
    min_tokens_per_parameter: float = 4
    # With more weights than this for each token of the corpus, a model only memorizes it.
    max_parameters_per_corpus_token: float = 2
    # (largest hidden size, context length): only wider models can use a longer context.
    context_length_by_hidden_size: tuple[tuple[int, int], ...] = ((64, 128), (384, 256))
    max_context_length: int = 512
    gpt1_context_length: int = 128  # for data.protocol = "gpt1"
    head_size: int = 64
    min_head_count: int = 2
    feed_forward_ratio: int = 2

    # Continued training

    # A GPT that textlathe initialized continues with Muon, at about 40% of the default rates.
    native_continuation: LMTrainingConfig = LMTrainingConfig(learning_rate=0.003, muon_rate=0.008)
    # Any other model gets conventional AdamW fine-tuning. Its learning rate falls in proportion
    # to the hidden size above the reference.
    external_continuation: LMTrainingConfig = LMTrainingConfig(
        learning_rate=2e-4, muon_rate=0, warmup=0.06, hold=0, betas=(0.9, 0.98), clip=1
    )
    external_reference_hidden_size: int = 768

    # Schedule

    max_epochs: int = 24
    max_continuation_epochs: int = 3
    min_step_count: int = 10
    # More softmax samples give a better gradient estimate, and a large model hardly notices their
    # cost: the output layer may have one weight for this many hidden ones.
    hidden_to_sampled_parameter_ratio: int = 12
    # Longer runs take larger steps: this multiple of the square root of the training tokens.
    step_token_scale: float = 0.8
    # Below this step size a device spends its time on optimizer updates,
    cpu_efficient_step_tokens: int = 1024
    gpu_efficient_step_tokens: int = 16_384
    # but a short run takes smaller steps, down to min_step_tokens, to reach target_step_count.
    target_step_count: int = 200
    min_step_tokens: int = 512
    # The tokens in one forward pass. On a GPU the limit is tokens x hidden size, for memory.
    cpu_batch_tokens: int = 2048
    gpu_batch_elements: int = 32_768 * 256

    # Validation

    validation_budget_fraction: float = 0.05
    # The holdout is sized for the minimum. If even that is unaffordable, only the last step is
    # validated.
    validation_count: Bounds[int] = Bounds(2, 20)
    min_steps_between_validations: int = 5

    # Regularization

    # Input noise and dropout rise with each doubling of the epochs: from none at 2 epochs to their
    # maximum at 16.
    unregularized_epoch_doublings: float = 1
    regularization_ramp_doublings: float = 3
    max_input_noise: float = 0.1
    max_dropout: float = 0.12
    adamw_weight_decay: float = 0.01  # without Muon
    # With Muon, weight decay alone would shrink a weight e-fold this many times in each epoch,
    # multiplied by epochs**decay_epoch_exponent.
    decays_per_epoch: float = 1.3
    decay_epoch_exponent: float = 0.4
    max_decay_per_step: float = 0.012


DEFAULT_POLICY = LMPlannerPolicy()
