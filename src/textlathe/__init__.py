"""Train, evaluate, export and serve text classifiers and small language models."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textlathe.classify.estimator import TextClassifier
    from textlathe.classify.loading import load
    from textlathe.errors import InputError
    from textlathe.export.exporter import export_model
    from textlathe.inference.embedding import embed
    from textlathe.lm.estimator import LanguageModel
    from textlathe.lm.sweep import sweep
    from textlathe.serve.app import create_app

__all__ = [
    "InputError",
    "LanguageModel",
    "TextClassifier",
    "create_app",
    "embed",
    "export_model",
    "load",
    "sweep",
]

# The module of each public name. It is imported on first use, so that importing the package does
# not import NumPy or torch.
_LAZY_IMPORTS = {
    "InputError": "errors",
    "LanguageModel": "lm.estimator",
    "TextClassifier": "classify.estimator",
    "create_app": "serve.app",
    "embed": "inference.embedding",
    "export_model": "export.exporter",
    "load": "classify.loading",
    "sweep": "lm.sweep",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'textlathe' has no attribute {name!r}")
    if _LAZY_IMPORTS[name].startswith("lm."):
        from textlathe.runtime.extras import require_torch

        require_torch(f"textlathe.{name}")
    return getattr(import_module(f"textlathe.{_LAZY_IMPORTS[name]}"), name)
