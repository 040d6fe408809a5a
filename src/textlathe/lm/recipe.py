"""The schema of a language model recipe. The field names are the keys of recipe files."""

from typing import Any, Self

import tomli_w
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from textlathe.config import Config
from textlathe.data.corpus.sequence_packing import PackingName
from textlathe.data.tokenization.training import TokenizerConfig
from textlathe.errors import InputError
from textlathe.nn.decoders.gpt import GPTConfig
from textlathe.nn.window import WindowModelConfig
from textlathe.nn.window_models import get_window_model_class
from textlathe.recipes import read_recipe
from textlathe.training.config import TrainingConfig


class DataConfig(Config):
    """How a corpus is split and packed into sequences.

    Attributes:
        protocol: The sequence packing.
        window: The sequence length in tokens. The default is the model's context length.
        shift: Whether each epoch moves the sequence boundaries by a random offset.
        noise: The fraction of the input tokens that are replaced by other tokens.
        holdout_bytes: The size of the validation text, at most about 5% of the corpus.
        most_bytes: The maximum size of the training text.
        seed: The seed for sampling documents and sections. It is separate from the run's seed, so
            that runs with different seeds share their validation text.
        most_documents: The maximum number of documents, or 0 for no limit.
        document_tokens: The length at which documents are truncated, or 0 for no limit.
        holdout_documents: The fraction of the documents to hold out, instead of holdout_bytes.
    """

    protocol: PackingName = "stream"
    window: int | None = Field(default=None, ge=8)
    shift: bool = True
    noise: float = Field(default=0.0, ge=0, lt=1)
    holdout_bytes: PositiveInt = 250_000
    most_bytes: PositiveInt | None = None
    seed: NonNegativeInt = 123
    most_documents: NonNegativeInt = 0
    document_tokens: NonNegativeInt = 0
    holdout_documents: float = Field(default=0.0, ge=0, lt=1)


class CallbackConfig(Config):
    """What a run writes to its log directory besides the curves.

    Attributes:
        words: The words whose nearest tokens are logged.
        words_every: The number of steps between those logs.
        snapshot_every: The number of steps between saved models, or 0 for none.
    """

    words: tuple[str, ...] = ()
    words_every: PositiveInt = 500
    snapshot_every: NonNegativeInt = 0


class LMTrainingConfig(TrainingConfig):
    """TrainingConfig, with the defaults for training a small GPT from scratch."""

    epochs: PositiveFloat = 1
    patience: PositiveInt = 100  # most of the gain comes at the end, as the learning rate decays
    step_rows: PositiveInt = 8
    learning_rate: PositiveFloat = 0.008
    muon_rate: NonNegativeFloat = 0.02
    warmup: float = Field(default=0.02, ge=0, le=1)
    hold: float = Field(default=0.3, ge=0, lt=1)
    betas: tuple[float, float] = (0.8, 0.99)
    weight_decay: NonNegativeFloat = 0.1
    clip: NonNegativeFloat = 0


class LMRecipe(Config):
    """Every setting of a language model run.

    Attributes:
        seed: The seed for initialization, shuffling and dropout.
        base: A model to continue training. It supplies the architecture and the tokenizer.
        revision: The hub commit of base, which a run records.
        softmax_samples: The number of negative tokens that the sampled softmax adds to those of a
            batch, or 0 for the full softmax.
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    base: str | None = None
    revision: str | None = None
    softmax_samples: NonNegativeInt = 384
    data: DataConfig = DataConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()
    model: GPTConfig | WindowModelConfig = GPTConfig()
    training: LMTrainingConfig = LMTrainingConfig()
    watch: CallbackConfig = CallbackConfig()

    @field_validator("model", mode="before")
    @classmethod
    def _parse_model_config(cls, values: Any) -> Any:
        """Choose the member of the union here: pydantic would report an error once for each."""
        if isinstance(values, dict) and "kind" in values:
            get_window_model_class(str(values["kind"]))  # raises if the kind is not registered
            return WindowModelConfig.parse(values, "model.")
        return GPTConfig.parse(values, "model.")

    def model_post_init(self, context: Any) -> None:
        is_window_model = isinstance(self.model, WindowModelConfig)
        if is_window_model != (self.data.protocol == "windows"):
            raise InputError(
                'data.protocol must be "windows" for a window model, and only for a window model; '
                f'it is "{self.data.protocol}".'
            )
        if is_window_model and self.base is not None:
            raise InputError("A window model can only be trained from scratch. Remove --from.")

    @classmethod
    def read(cls, recipe: str) -> Self:
        """Read the built-in recipe of that name, or the file at that path."""
        values = read_recipe(recipe)
        if "members" in values:
            raise InputError(f"The recipe {recipe} is for a classifier. Use `textlathe train`.")
        return cls.parse(values)

    def to_toml(self) -> str:
        """Return the recipe as a file, without the keys that a base model determines."""
        values = self.model_dump(exclude_none=True)
        if self.base is not None:
            del values["tokenizer"]
            values["model"] = {"dropout": values["model"]["dropout"]}
        return tomli_w.dumps(values)
