"""The built-in recipes, which are the TOML files of this package, and reading any recipe."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from textlathe.errors import InputError


def list_recipe_summaries() -> dict[str, str]:
    """Return the first comment line of each built-in recipe, by name."""
    return {
        name: read_recipe_text(name).partition("\n")[0].lstrip("# ")
        for name in _list_recipe_names()
    }


def read_recipe_text(recipe: str) -> str:
    """Return the TOML source of recipe, which is a built-in name or a file path."""
    if recipe in _list_recipe_names():
        return (files(__name__) / f"{recipe}.toml").read_text(encoding="utf-8")
    try:
        return Path(recipe).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"The recipe {recipe} cannot be read: {reason}. Pass a file, or one of: "
            f"{', '.join(_list_recipe_names())}."
        ) from None


def read_recipe(recipe: str) -> dict[str, Any]:
    """Return the parsed TOML of recipe, which is a built-in name or a file path."""
    try:
        return tomllib.loads(read_recipe_text(recipe))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The recipe {recipe} cannot be read: {error}.") from None


def _list_recipe_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))
