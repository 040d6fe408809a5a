"""Read how an encoder's authors specify it, from its configuration files alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textlathe.encoders.modules import Modules, read_modules, read_optional_json
from textlathe.encoders.prompts import find_prompt
from textlathe.runtime import hub
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.hub_download import (
    CONFIG_FILE,
    LIBRARY_CONFIG_FILE,
    MODULES_FILE,
    ROOT_FILES,
    TOKENIZER_CONFIG_FILE,
    TRANSFORMER_CONFIG_FILE,
)
from textlathe.storage.layout import has_manifest
from textlathe.storage.serialization import read_json

STATIC_TABLE_RESTRICTION = "it is a static embedding table, which only --model probe can use"

# The keys of config.json differ by architecture.
_LAYER_COUNT_KEYS = ("num_hidden_layers", "n_layers", "n_layer", "num_layers")
_HIDDEN_SIZE_KEYS = ("hidden_size", "dim", "n_embd", "d_model", "emb_dim")
_POSITION_COUNT_KEYS = ("max_position_embeddings", "n_positions")
_DEFAULT_POSITION_COUNT = 512  # BERT's
# These number their positions from pad_token_id + 1.
_OFFSET_POSITION_TYPES = (
    *("camembert", "data2vec-text", "ibert", "longformer", "luke", "mpnet", "roberta"),
    *("roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
)
# Any other architecture without modules.json is identified by transformers.
_ENCODER_TYPES = (
    *_OFFSET_POSITION_TYPES,
    *("albert", "bert", "deberta", "deberta-v2", "distilbert", "electra", "modernbert"),
)

_MODEL2VEC_MAX_LENGTH = 512  # the default of model2vec
_UNLIMITED_LENGTH = 1_000_000
_TYPICAL_TABLE_WIDTH = 256  # for cost estimates, if no configuration gives it


@dataclass(frozen=True, kw_only=True)
class EncoderSpecification:
    """A transformer or a static table. Without modules.json, a transformer is mean-pooled.

    Attributes:
        name: The hub name without a revision, or the directory.
        revision: The hub commit, or None for a directory.
        config: The content of config.json.
        size: A static table has no layers.
        modules: The pooling, the dense layers and the normalization.
        prompt: The text to prepend to each input.
        max_length: The authors' limit on the tokens of one input, including special tokens.
        position_count: The most tokens that the architecture can read.
        lowercases: Whether texts are lowercased before the tokenizer's own normalization.
    """

    name: str
    revision: str | None
    config: dict[str, Any]
    size: TransformerSize
    modules: Modules
    prompt: str
    max_length: int
    position_count: int
    lowercases: bool

    @property
    def reference(self) -> str:
        """The argument with which `hub.fetch_model` returns this revision."""
        return hub.join_revision(self.name, self.revision)

    @property
    def directory(self) -> Path:
        """The directory of config.json, the tokenizer and the weights."""
        return self.modules.directory

    @property
    def is_static(self) -> bool:
        return self.modules.is_static


def fetch_pretrained_model(reference: str, *, config_only: bool = False) -> Path:
    """Call `hub.fetch_model`, but reject a local directory that holds no pretrained model."""
    directory = Path(reference)
    if has_manifest(directory):
        raise hub.ModelUnavailableError(
            reference, "a textlathe model directory can initialize only --model gpt"
        )
    if directory.is_dir() and not any((directory / name).exists() for name in ROOT_FILES):
        raise hub.ModelUnavailableError(reference, f"the directory has no {CONFIG_FILE}")
    return hub.fetch_model(reference, config_only=config_only)


def is_known_encoder(reference: str) -> bool:
    """Return whether the configuration files alone show that a model is an encoder.

    A decoder with a sentence-transformers configuration is an encoder.
    """
    directory = fetch_pretrained_model(reference, config_only=True)
    with hub.translate_errors(reference):
        model_type = read_optional_json(directory / CONFIG_FILE).get("model_type")
        return _has_embedding_modules(directory) or model_type in (*_ENCODER_TYPES, "model2vec")


def describe_unknown_modules(reference: str) -> str | None:
    """Return a warning if a fetched model is mean-pooled only because the hub is unreachable."""
    if not hub.has_unknown_modules(reference):
        return None
    return (
        f"{reference} was cached without its {MODULES_FILE}, which cannot be downloaded now, so "
        "it is treated as a model without a sentence-transformers configuration. Run once with "
        "access to the hub to use its authors' pooling."
    )


def read_specification(reference: str) -> EncoderSpecification:
    """Describe the encoder at a directory, a hub name or name@revision. No weights are downloaded.

    Raise ModelUnavailableError for a module, a pooling mode or an option that is not supported.
    """
    name, _ = hub.split_revision(reference)
    root_directory = fetch_pretrained_model(reference, config_only=True)
    with hub.translate_errors(reference):
        library_config = read_optional_json(root_directory / LIBRARY_CONFIG_FILE)
        if library_config.get("truncate_dim"):
            raise ValueError(f"truncate_dim in its {LIBRARY_CONFIG_FILE} is not supported")
        modules = _read_or_infer_modules(root_directory)
        if modules.is_static:
            module_config = {}
            config = read_optional_json(modules.directory / CONFIG_FILE)
            size = TransformerSize(0, config.get("hidden_dim", _TYPICAL_TABLE_WIDTH))
            position_count = _UNLIMITED_LENGTH
            default_length = _MODEL2VEC_MAX_LENGTH if config else None
            max_length = config.get("max_length", default_length)
        else:
            module_config = _read_transformer_module_config(modules.directory)
            config = read_json(modules.directory / CONFIG_FILE)
            size = _get_transformer_size(config)
            position_count = _count_positions(config)
            max_length = _find_max_length(modules.directory, module_config)
        return EncoderSpecification(
            name=name,
            revision=hub.find_cached_revision(reference),
            config=config,
            size=size,
            modules=modules,
            prompt=find_prompt(name, root_directory, config, library_config),
            max_length=int(min(max_length or position_count, position_count)),
            position_count=position_count,
            lowercases=module_config.get("do_lower_case", False),
        )


def _has_embedding_modules(directory: Path) -> bool:
    """A cross-encoder can have modules.json too, but only its backbone is of use."""
    model_type = read_optional_json(directory / LIBRARY_CONFIG_FILE).get("model_type")
    return (directory / MODULES_FILE).is_file() and model_type != "CrossEncoder"


def _read_or_infer_modules(directory: Path) -> Modules:
    if _has_embedding_modules(directory):
        return read_modules(directory)
    config = read_json(directory / CONFIG_FILE)
    if config.get("model_type") == "model2vec":
        return Modules(
            directory=directory, is_static=True, normalizes=bool(config.get("normalize"))
        )
    return Modules(directory=directory)


def _read_transformer_module_config(directory: Path) -> dict[str, Any]:
    config = read_optional_json(directory / TRANSFORMER_CONFIG_FILE)
    if "message" in config.get("modality_config", {}):
        raise ValueError(
            f"the chat template that its {TRANSFORMER_CONFIG_FILE} uses is unsupported"
        )
    return config


def _get_transformer_size(config: dict[str, Any]) -> TransformerSize:
    layer_count = _get_first_value(config, _LAYER_COUNT_KEYS)
    hidden_size = _get_first_value(config, _HIDDEN_SIZE_KEYS)
    if config.get("is_encoder_decoder") or not (layer_count and hidden_size):
        raise ValueError("it is neither a BERT-family encoder nor a GPT-like decoder")
    return TransformerSize(layer_count, hidden_size)


def _count_positions(config: dict[str, Any]) -> int:
    position_count = _get_first_value(config, _POSITION_COUNT_KEYS) or _DEFAULT_POSITION_COUNT
    if config.get("model_type") in _OFFSET_POSITION_TYPES:
        position_count -= (config.get("pad_token_id", 1) or 0) + 1
    return position_count


def _find_max_length(directory: Path, module_config: dict[str, Any]) -> int | None:
    """Recent releases of sentence-transformers keep the limit in the tokenizer's configuration."""
    if not module_config:
        return None
    tokenizer_limit = read_optional_json(directory / TOKENIZER_CONFIG_FILE).get("model_max_length")
    limit: int | None = module_config.get("max_seq_length") or tokenizer_limit
    return limit


def _get_first_value(config: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    return next((int(config[key]) for key in keys if config.get(key)), None)
