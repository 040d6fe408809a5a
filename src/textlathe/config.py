"""The base class of every configuration: frozen, validated, and parsed from a recipe."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from textlathe.errors import InputError

_MIN_SUGGESTION_SIMILARITY = 0.8


class Config(BaseModel):
    """A table of a recipe. Field names are recipe keys, so renaming one breaks saved recipes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with changes, without validating them."""
        return self.model_copy(update=changes)

    def with_overrides(self, overrides: Mapping[str, Any], prefix: str = "") -> Self:
        """Return a validated copy with overrides, whose keys are dotted paths.

        prefix is the path of this table in the recipe, for error messages.
        """
        values = self.model_dump()
        for key, value in overrides.items():
            *table_names, field_name = key.split(".")
            table: Any = values
            for name in table_names:
                table = table.get(name) if isinstance(table, dict) else None
            if not isinstance(table, dict):
                raise _build_unknown_key_error(prefix + key, values, prefix)
            table[field_name] = value
        return self.parse(values, prefix)

    @classmethod
    def parse(cls, values: Any, prefix: str = "") -> Self:
        """Validate values from a user, or raise InputError with the first invalid key.

        prefix is the path of this table in the recipe, for error messages.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
        cause = details.get("ctx", {}).get("error")
        if isinstance(cause, InputError):  # A validator has built the message already.
            raise cause from None
        key = prefix + ".".join(map(str, details["loc"]))
        if details["type"] == "extra_forbidden":
            defaults = {name: field.default for name, field in cls.model_fields.items()}
            raise _build_unknown_key_error(key, defaults, prefix)
        reason = details["msg"].lower().removeprefix("value error, ")
        raise InputError(f"Setting {key}: {reason}.")


def _build_unknown_key_error(key: str, values: Mapping[str, Any], prefix: str) -> InputError:
    known_keys = list(_iterate_dotted_keys(values, prefix))
    suggestions = get_close_matches(key, known_keys, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    hint = f"Did you mean {suggestions[0]}?" if suggestions else "See docs/reference/recipes.md."
    return InputError(f"There is no setting {key}. {hint}")


def _iterate_dotted_keys(values: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Config | dict):
            yield from _iterate_dotted_keys(dict(value), f"{prefix}{name}.")
        else:
            yield prefix + name
