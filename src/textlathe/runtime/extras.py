"""Check for the `torch` extra, which adds fine-tuning, language models and GPUs."""

from importlib.util import find_spec

from textlathe.errors import InputError

TORCH_REQUIREMENT = ".[torch]"
TORCH_INSTALL_HINT = f"Run pip install {TORCH_REQUIREMENT!r} in a clone of textlathe."

_TORCH_EXTRA_MODULES = ("torch", "transformers")


def is_torch_installed() -> bool:
    """Return whether the torch extra is installed, without importing it."""
    return all(find_spec(name) is not None for name in _TORCH_EXTRA_MODULES)


def require_torch(subject: str) -> None:
    """Raise InputError unless the torch extra is installed.

    Args:
        subject: What needs the extra, as the start of a sentence: "Training a language model".
    """
    if not is_torch_installed():
        raise InputError(f"{subject} needs the torch extra. {TORCH_INSTALL_HINT}")
