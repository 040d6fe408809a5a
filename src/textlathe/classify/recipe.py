"""The classifier's recipe: a complete description of a run, which it saves for replay."""

from typing import Self

import tomli_w
from pydantic import Field, PositiveInt

from textlathe.classify.members import MEMBER_CLASSES, Member, parse_member
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.stacking_config import StackingConfig
from textlathe.config import Config
from textlathe.errors import InputError
from textlathe.recipes import read_recipe
from textlathe.tasks.objective_metrics import MetricName


class ClassifierRecipe(Config):
    """The contents of recipe.toml.

    Attributes:
        seed: The seed of the splits and of every member.
        metric: The metric that selects checkpoints and decision thresholds.
        holdout_rows: The size of the holdout on which every member is validated.
        cross_validate: Whether members that are cheap to refit also score the other folds.
        group_near_duplicates: Whether near-duplicates stay on one side of every split, as equal
            texts always do.
        large_gain: The least gain in metric for which much larger encoders are kept.
        stack: How the members' logits are combined.
        members: The members in training order. If it is empty, the planner chooses them.
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    metric: MetricName = "accuracy"
    holdout_rows: PositiveInt = 1000
    cross_validate: bool = True
    group_near_duplicates: bool = True
    large_gain: float = Field(default=0, ge=0, le=1)
    stack: StackingConfig = StackingConfig()
    members: tuple[Member, ...] = ()

    @classmethod
    def read(cls, name_or_path: str) -> Self:
        """Return a built-in recipe or the one in a TOML file. It must list at least one member."""
        values = read_recipe(name_or_path)
        tables = values.get("members")
        if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
            raise InputError(
                f"The recipe {name_or_path} has no [[members]] table. For a language model's "
                "recipe, use `textlathe lm train`."
            )
        return cls.parse(values | {"members": [parse_member(table) for table in tables]})

    def to_toml(self) -> str:
        excluded_keys = {"members", "stack"} if self.stack.kind == "linear" else {"members"}
        sections = [tomli_w.dumps(self.model_dump(exclude=excluded_keys, exclude_none=True))]
        # tomli_w would write an array of short tables inline, so each member is dumped as a
        # [members] table, whose header then gets its second pair of brackets.
        for member in self.members:
            table = tomli_w.dumps({"members": member.to_dict()})
            sections.append(table.replace("[members]", "[[members]]", count=1))
        return "\n".join(sections)

    def apply_options(self, options: ClassifierOptions) -> Self:
        """Return a copy with the run-level overrides. apply_member_overrides applies the rest."""
        flags = {"seed": options.seed, "metric": options.metric}
        overrides = {key: value for key, value in flags.items() if value is not None}
        for key, value in options.settings.items():
            if key.partition(".")[0] not in MEMBER_CLASSES:
                overrides[key] = value
        # with_overrides would revalidate the members as instances of their abstract base class.
        return self.replace(members=()).with_overrides(overrides).replace(members=self.members)


def apply_member_overrides(member: Member, options: ClassifierOptions) -> Member:
    """Return member with the settings for its kind, such as probe.max_tokens=128 for each probe."""
    prefix = f"{member.kind}."
    overrides = {
        key.removeprefix(prefix): value
        for key, value in options.settings.items()
        if key.startswith(prefix)
    }
    return member.with_overrides(overrides, prefix)


def validate_overrides(options: ClassifierOptions) -> None:
    """Raise InputError for an invalid member setting before any member has spent time training."""
    for key in options.settings:
        if key.startswith("training."):
            raise InputError(f"The setting {key} needs a member's kind, such as encoder.{key}.")
    for kind, member_class in MEMBER_CLASSES.items():
        keys = [key for key in options.settings if key.startswith(f"{kind}.")]
        if not keys:
            continue
        if options.models and kind not in options.models:
            raise InputError(f"The setting {keys[0]} has no effect without --model {kind}.")
        if f"{kind}.encoder" in keys:
            raise InputError(f"Choose an encoder with --encoder, not the setting {kind}.encoder.")
        # The planner fills in the required fields later, so a placeholder stands in for them.
        placeholders = {
            name: "placeholder"
            for name, field in member_class.model_fields.items()
            if field.is_required()
        }
        apply_member_overrides(member_class.model_construct(None, **placeholders), options)
