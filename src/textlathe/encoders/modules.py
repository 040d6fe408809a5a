"""Read the modules of a sentence-transformers model, and reject those that are not implemented."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from textlathe.encoders.pooling import ACTIVATIONS, POOLING_MODES, Activation, PoolingMode
from textlathe.runtime.hub_download import CONFIG_FILE, MODULES_FILE, get_module_directory
from textlathe.storage.serialization import read_json

# Older configurations have one flag for each mode. Their outputs are concatenated in this order.
_MODES_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The only supported value of each option of a Dense or Normalize module.
_SUPPORTED_OPTIONS = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": False,
}
_DEFAULT_ACTIVATION = "torch.nn.modules.activation.Tanh"


class DenseModule(NamedTuple):
    directory: Path  # of its weights
    activation: Activation


@dataclass(frozen=True, kw_only=True)
class Modules:
    """The content of modules.json and of its modules' configurations."""

    directory: Path  # of the first module: its configuration, tokenizer and weights
    is_static: bool = False
    pooling_modes: tuple[PoolingMode, ...] = ("mean",)
    pools_prompt: bool = True
    dense_modules: tuple[DenseModule, ...] = ()
    normalizes: bool = False


class _Module(NamedTuple):
    type_name: str  # the class name, or the qualified name if it is not sentence-transformers'
    directory: Path


def read_modules(root_directory: Path) -> Modules:
    """Return the modules, or raise ValueError with the name of the first unsupported one.

    The supported sequence is a Transformer, a Pooling and any number of Dense modules, or else a
    StaticEmbedding, and then optionally a Normalize.
    """
    modules = [
        _Module(_get_type_name(entry["type"]), root_directory / get_module_directory(entry))
        for entry in read_json(root_directory / MODULES_FILE)
    ]
    first, *remaining = (module for module in modules if module.type_name != "Dropout")

    def take_module(type_name: str) -> Path | None:
        is_next = bool(remaining) and remaining[0].type_name == type_name
        return remaining.pop(0).directory if is_next else None

    if first.type_name not in ("Transformer", "StaticEmbedding"):
        raise ValueError(f"its sentence-transformers module {first.type_name} is not supported")
    is_static = first.type_name == "StaticEmbedding"
    pooling_directory = None if is_static else take_module("Pooling")
    dense_modules = []
    while pooling_directory and (dense_directory := take_module("Dense")):
        dense_modules.append(_read_dense_module(dense_directory))
    if normalize_directory := take_module("Normalize"):
        _validate_options("Normalize", read_optional_json(normalize_directory / CONFIG_FILE))
    if remaining:
        previous = modules[modules.index(remaining[0]) - 1]
        raise ValueError(
            f"its sentence-transformers module {remaining[0].type_name} is not supported after "
            f"{previous.type_name}"
        )
    if not (is_static or pooling_directory):
        raise ValueError(f"its {MODULES_FILE} lists no Pooling module")
    pooling_config = read_json(pooling_directory / CONFIG_FILE) if pooling_directory else {}
    return Modules(
        directory=first.directory,
        is_static=is_static,
        pooling_modes=_parse_pooling_modes(pooling_config),
        pools_prompt=pooling_config.get("include_prompt", True),
        dense_modules=tuple(dense_modules),
        normalizes=normalize_directory is not None,
    )


def read_optional_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or {} if the file does not exist."""
    return dict(read_json(path)) if path.is_file() else {}


def _get_type_name(qualified_name: str) -> str:
    if qualified_name.startswith("sentence_transformers."):  # The subpackages vary by release.
        return qualified_name.rpartition(".")[2]
    return qualified_name


def _parse_pooling_modes(config: dict[str, Any]) -> tuple[PoolingMode, ...]:
    flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    flagged_modes = [mode for flag, mode in _MODES_BY_FLAG.items() if flag in flags]
    flagged_modes += [flag for flag in flags if flag not in _MODES_BY_FLAG]
    configured: Any = config.get("pooling_mode") or flagged_modes or "mean"
    modes: tuple[Any, ...] = (configured,) if isinstance(configured, str) else tuple(configured)
    for mode in modes:
        if mode not in POOLING_MODES:
            raise ValueError(f"its pooling mode {mode!r} is not supported")
    return modes


def _read_dense_module(directory: Path) -> DenseModule:
    config = read_json(directory / CONFIG_FILE)
    _validate_options("Dense", config)
    class_name = config.get("activation_function", _DEFAULT_ACTIVATION)
    activation = class_name.rpartition(".")[2].lower()
    if not class_name.startswith("torch.") or activation not in ACTIVATIONS:
        raise ValueError(f"the activation {class_name} of its Dense module is not supported")
    return DenseModule(directory, activation)


def _validate_options(type_name: str, config: dict[str, Any]) -> None:
    for key, supported_value in _SUPPORTED_OPTIONS.items():
        if config.get(key) not in (None, supported_value):
            raise ValueError(f"{key}={config[key]!r} in its {type_name} module is not supported")
