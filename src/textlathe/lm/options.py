"""The options of a language model run, shared by the command line and the Python API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class LMOptions:
    """The user's choices. A field that is None leaves the choice to the recipe or the planner.

    Attributes:
        tokenizer: A kind of tokenizer to train, or the path of a tokenizer file.
        base: The hub ID or directory of a model to continue training.
        recipe: The name or path of a recipe.
        settings: Recipe overrides, by dotted key.
        seed: The random seed.
        device: The name of a torch device.
    """

    tokenizer: str | None = None
    base: str | None = None
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    device: str | None = None

    @property
    def overrides(self) -> dict[str, Any]:
        """The settings, together with the other options that set a recipe key."""
        options = {"tokenizer.kind": self.tokenizer, "base": self.base, "seed": self.seed}
        specified = {key: value for key, value in options.items() if value is not None}
        return {**self.settings, **specified}
