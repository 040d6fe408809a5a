"""Expand recipes and varied settings into the runs of a sweep, and validate all of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from textlathe.errors import InputError
from textlathe.lm.options import LMOptions
from textlathe.lm.recipe import LMRecipe
from textlathe.runs.output_directory import OutputDirectory
from textlathe.storage.directory_lock import lock_directory
from textlathe.storage.layout import COMPARISON_FILE, MANIFEST_FILE, RECIPE_FILE, validate_page_path

# An ablation series: each recipe adds one idea to the previous one.
_DEFAULT_RECIPES = (
    "window-mean",
    "window-positional",
    "window-attention",
    "window-mlp",
    "window-deep",
    "window-residual",
    "window-gated",
)
_QUICK_OVERRIDES = {
    "tokenizer.size": 8192,
    "softmax_samples": 1024,
    "training.sparse_updates": True,
    "training.steps": 6000,
    "training.validate_every": 10**9,  # only after the last step
    "watch.snapshot_every": 0,
}


@dataclass(frozen=True)
class SweepRun:
    output_directory: OutputDirectory
    options: LMOptions

    @property
    def name(self) -> str:
        return self.output_directory.path.name


def plan_sweep(
    output_directory: OutputDirectory,
    shared_options: LMOptions,
    *,
    recipes: Sequence[str],
    variations: Mapping[str, Sequence[Any]],
    quick: bool,
) -> list[SweepRun]:
    """Return a run for each recipe and each combination of the values in variations.

    Every recipe and directory is validated here, so that no run fails on them after others trained.
    """
    if variations and not recipes:
        raise InputError("Name the recipe to vary, such as --recipe window-residual.")
    recipes = recipes or _DEFAULT_RECIPES
    shared_overrides = _get_split_overrides(LMRecipe.read(recipes[0]))
    if quick:
        shared_overrides |= _QUICK_OVERRIDES
    shared_overrides |= shared_options.overrides
    validate_page_path(output_directory.path / COMPARISON_FILE)

    runs: list[SweepRun] = []
    for recipe, values in product(recipes, product(*variations.values())):
        varied_overrides = dict(zip(variations, values, strict=True))
        overrides = shared_overrides | varied_overrides
        LMRecipe.read(recipe).with_overrides(overrides)  # raises for an invalid key or value
        path = output_directory.path / _format_run_name(recipe, varied_overrides)
        if any(run.output_directory.path == path for run in runs):
            raise InputError(
                f"Two runs would be named {path.name}. Give each recipe and value once."
            )
        run_directory = replace(output_directory, path=path)
        _validate_run_directory(run_directory)
        options = LMOptions(recipe=recipe, settings=overrides, device=shared_options.device)
        runs.append(SweepRun(run_directory, options))
    if not runs:
        raise InputError("A setting to vary needs at least one value.")
    return runs


def _get_split_overrides(recipe: LMRecipe) -> dict[str, Any]:
    """Return the overrides that give another recipe the same seed and the same data split."""
    return {
        "seed": recipe.seed,
        "data.seed": recipe.data.seed,
        "data.holdout_bytes": recipe.data.holdout_bytes,
        "data.holdout_documents": recipe.data.holdout_documents,
        "data.most_documents": recipe.data.most_documents,
        "data.document_tokens": recipe.data.document_tokens,
    }


def _validate_run_directory(directory: OutputDirectory) -> None:
    if (directory.path / MANIFEST_FILE).exists() and not (directory.resume or directory.overwrite):
        raise InputError(
            f"{directory.path} already holds a model. Pass --resume to keep the finished runs, "
            "or --overwrite to retrain all of them."
        )
    with lock_directory(directory.path.parent), directory.lock():
        pass  # Acquiring the locks validates the directories.


def _format_run_name(recipe: str, varied_overrides: Mapping[str, Any]) -> str:
    """Return a directory name such as "window-gated_depth-2"."""
    recipe_path = Path(recipe).absolute()
    # Every saved recipe has the same file name, so it is named after its model directory.
    parts = [recipe_path.parent.name if recipe_path.name == RECIPE_FILE else recipe_path.stem]
    parts += [f"{key.split('.')[-1]}-{value}" for key, value in varied_overrides.items()]
    return re.sub(r"[^\w.-]+", "-", "_".join(parts))
