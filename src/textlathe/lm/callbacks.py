"""The per-step callback of a language model run, which the recipe's [watch] table configures."""

from pathlib import Path
from textwrap import indent

from textlathe.generation.inspection import find_nearest_tokens
from textlathe.generation.model import TrainedLanguageModel
from textlathe.lm.preparation import TrainingSetup


def run_step_callbacks(setup: TrainingSetup, log_directory: Path, step: int) -> dict[str, str]:
    """Save a snapshot if one is due, and return the texts to log at this step, by tag."""
    config = setup.recipe.watch
    if config.snapshot_every and step % config.snapshot_every == 0:
        model = TrainedLanguageModel(setup.network, setup.packing)
        model.save(log_directory / f"step-{step}", overwrite=True)

    texts = {}
    if step == 1:
        texts["recipe"] = setup.recipe.to_toml()
    if config.words and step % config.words_every == 0:
        texts["nearest_tokens"] = _format_nearest_tokens(setup)
    # TensorBoard renders text as Markdown, in which an indented block is literal.
    return {tag: indent(text, "    ") for tag, text in texts.items()}


def _format_nearest_tokens(setup: TrainingSetup) -> str:
    lines = []
    words = setup.recipe.watch.words
    for entry in find_nearest_tokens(setup.network, setup.packing.tokenizer, words):
        tokens = ", ".join(repr(neighbor["token"]) for neighbor in entry["neighbours"])
        lines.append(f"{entry['word']}: {tokens}")
    return "\n".join(lines)
