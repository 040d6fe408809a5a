"""Find the text that an encoder expects before each input."""

import re
from pathlib import Path
from typing import Any

# The E5 models document their prompts only in their model cards.
_E5_NAME = re.compile(r"(?<![a-z0-9])m?e5[-_](small|base|large|mistral)(?![a-z])", re.IGNORECASE)
_E5_PROMPT = "query: "
_E5_INSTRUCT_PROMPT = "Instruct: Classify the given text\nQuery: "
# In a model card's front matter: the first entry of model-index, and the model it is tuned from.
_CARD_NAME = re.compile(r"^(?:model-index:\s+- name:|base_model:\s+(?:- )?)(.+)$", re.MULTILINE)


def find_prompt(
    name: str, root_directory: Path, model_config: dict[str, Any], library_config: dict[str, Any]
) -> str:
    """Return the prompt for classification, or else the default prompt, or else that of E5.

    Args:
        name: The hub name, or the path of a local directory.
        root_directory: The directory with the model's files.
        model_config: The content of config.json.
        library_config: The content of config_sentence_transformers.json.
    """
    prompts: dict[str, str] = library_config.get("prompts") or {}
    for key in ("classification", "Classification", library_config.get("default_prompt_name")):
        if key in prompts:
            return prompts[key]
    for model_name in _list_model_names(name, root_directory, model_config):
        if _E5_NAME.search(model_name):
            return _E5_INSTRUCT_PROMPT if "instruct" in model_name.lower() else _E5_PROMPT
    return ""


def _list_model_names(name: str, root_directory: Path, model_config: dict[str, Any]) -> list[str]:
    """Return the names by which a copy or a derivative of a model can be recognized."""
    names = [Path(name).name, Path(model_config.get("_name_or_path") or "").name]
    if not Path(name).is_dir():  # The result must not depend on whether README.md is cached.
        return names
    directory = root_directory.resolve()
    is_snapshot = directory.parent.name == "snapshots"  # models--OWNER--MODEL/snapshots/COMMIT
    names.append(directory.parent.parent.name if is_snapshot else directory.name)
    if (card_path := directory / "README.md").is_file():
        card = card_path.read_text(encoding="utf-8", errors="replace")
        names += _CARD_NAME.findall(card.partition("\n---")[0])
    return names
