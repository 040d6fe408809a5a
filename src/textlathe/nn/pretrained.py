"""Loading, creating and saving transformers models. No other module imports transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import torch

from textlathe.encoders.specification import (
    STATIC_TABLE_RESTRICTION,
    EncoderSpecification,
    fetch_pretrained_model,
)
from textlathe.nn.weight_files import copy_weights_to_memory
from textlathe.runtime import hub
from textlathe.runtime.array_types import FloatArray

Model = Any  # a transformers.PreTrainedModel, whose attributes differ by architecture

_LOCAL_OPTIONS = {"local_files_only": True, "trust_remote_code": False}


class PretrainedModelSummary(NamedTuple):
    layer_count: int
    hidden_size: int
    is_decoder: bool


def read_model_config(name: str) -> PretrainedModelSummary:
    """Describe the model at a hub name or directory, without downloading its weights."""
    with _open_pretrained(name, config_only=True) as (transformers, directory):
        config = transformers.AutoConfig.from_pretrained(directory, **_LOCAL_OPTIONS)
        if config.is_encoder_decoder or not hasattr(config, "num_hidden_layers"):
            raise ValueError("it is neither a BERT-family encoder nor a GPT-like decoder")
        # BERT has a causal LM class too, but no decoder has a masked LM class.
        is_decoder = (
            type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
            and type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
        )
    return PretrainedModelSummary(config.num_hidden_layers, config.hidden_size, is_decoder)


def load_backbone(
    specification: EncoderSpecification,
    layer_count: int | None = None,
    class_count: int | None = None,
) -> Model:
    """Return the transformer of a downloaded encoder, in float32.

    Args:
        specification: The encoder.
        layer_count: Keep only this many layers, counted from the input.
        class_count: Add the architecture's own classification head, with this many outputs.
    """
    if specification.is_static:
        raise hub.ModelUnavailableError(specification.name, STATIC_TABLE_RESTRICTION)
    directory = specification.directory
    with hub.translate_errors(specification.name), _import_transformers() as transformers:
        if class_count is None:
            return _load_model(transformers.AutoModel, directory, layer_count, dtype=torch.float32)
        model = _load_model(
            transformers.AutoModelForSequenceClassification,
            directory,
            layer_count,
            has_new_head=True,
            dtype=torch.float32,
            num_labels=class_count,
            ignore_mismatched_sizes=True,
        )
    # A decoder's head needs it to find the last token.
    model.config.pad_token_id = model.config.pad_token_id or 0
    return model


def convert_tokenizer(directory: Path) -> tokenizers.Tokenizer:
    """Return the tokenizer that transformers builds from the vocabulary files in directory."""
    with _import_transformers() as transformers:
        backend: tokenizers.Tokenizer = _load_tokenizer(transformers, directory).backend_tokenizer
    return backend


def read_pytorch_arrays(directory: Path) -> dict[str, FloatArray]:
    """Return the tensors of the pytorch_model.bin in directory, in float32."""
    tensors = torch.load(directory / "pytorch_model.bin", map_location="cpu", weights_only=True)
    return {name: tensor.float().numpy() for name, tensor in tensors.items()}


def load_causal_lm(
    name: str, layer_count: int | None
) -> tuple[Model, tokenizers.Tokenizer, dict[str, str]]:
    """Return a causal LM in float32, its tokenizer, and its "bos" and "eos" tokens, if any."""
    if not read_model_config(name).is_decoder:
        raise hub.ModelUnavailableError(name, "it is not a decoder, so it cannot continue a text")
    with _open_pretrained(name) as (transformers, directory):
        tokenizer = _load_tokenizer(transformers, directory)
        auto_class = transformers.AutoModelForCausalLM
        model = _load_model(auto_class, directory, layer_count, dtype=torch.float32)
    tokens_by_role = {"bos": tokenizer.bos_token or tokenizer.eos_token, "eos": tokenizer.eos_token}
    special_tokens = {role: token for role, token in tokens_by_role.items() if token}
    return model, tokenizer.backend_tokenizer, special_tokens


def build_causal_lm(config: dict[str, Any], state_dict: dict[str, torch.Tensor]) -> Model:
    """Return a causal LM in evaluation mode. config includes its "model_type"."""
    with _import_transformers() as transformers, torch.random.fork_rng([]):
        model_config = transformers.AutoConfig.for_model(**config)
        model = transformers.AutoModelForCausalLM.from_config(model_config)
    model.load_state_dict(state_dict)
    return model.eval()


def create_classifier(config: Any) -> Model:
    """Return a randomly initialized sequence classifier, leaving the global RNG state unchanged."""
    with _import_transformers() as transformers, torch.random.fork_rng([]):
        auto_class = transformers.AutoModelForSequenceClassification
        return auto_class.from_config(config, dtype=torch.float32)


def create_cache() -> Any:
    """Return an empty key-value cache for a transformers decoder."""
    with _import_transformers() as transformers:
        return transformers.DynamicCache()


def resize_token_embeddings(model: Model, vocabulary_size: int) -> None:
    with _import_transformers():
        model.resize_token_embeddings(vocabulary_size)


def save_tokenizer(backend: tokenizers.Tokenizer, directory: Path, **options: object) -> None:
    """Save backend for AutoTokenizer. options are those of PreTrainedTokenizerFast."""
    with _import_transformers() as transformers:
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend,
            split_special_tokens=True,  # "[SEP]" in a text is plain text, as it was in training
            clean_up_tokenization_spaces=False,
            **options,
        )
        tokenizer.save_pretrained(directory)


def load_saved_model(
    directory: Path, auto_class_name: str = "AutoModel", layer_count: int | None = None
) -> Model:
    """Return the model that save_model wrote, in the dtype in which it was saved."""
    with _import_transformers() as transformers:
        auto_class = getattr(transformers, auto_class_name)
        return _load_model(auto_class, directory, layer_count, use_safetensors=True)


def save_model(model: Model, directory: Path) -> None:
    with _import_transformers():
        model.save_pretrained(directory)


@contextmanager
def use_eager_attention(model: Model) -> Iterator[None]:
    """Compute attention with plain matrix multiplications within this context.

    The fused kernel returns no attention weights, and on a CPU its backward pass is slow.
    """
    previous_implementation = model.config._attn_implementation  # transformers has no getter
    with _import_transformers():
        model.set_attn_implementation("eager")
    yield
    with _import_transformers():
        model.set_attn_implementation(previous_implementation)


def _load_tokenizer(transformers: Any, directory: Path) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **_LOCAL_OPTIONS)
    # Without tokenizer files, transformers creates a tokenizer that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no tokenizer")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError("it has no fast tokenizer")
    return tokenizer


def _load_model(
    auto_class: Any,
    directory: Path,
    layer_count: int | None,
    *,
    has_new_head: bool = False,
    **options: object,
) -> Model:
    """Call from_pretrained, and raise ValueError for a missing weight that the model needs."""
    if layer_count is not None:
        options["num_hidden_layers"] = layer_count
    model, loading_info = auto_class.from_pretrained(
        directory, output_loading_info=True, **_LOCAL_OPTIONS, **options
    )
    # transformers initializes missing weights randomly, which suits only a new head or pooler.
    required_prefix = f"{model.base_model_prefix}." if has_new_head else ""
    missing_keys = [
        key
        for key in loading_info["missing_keys"]
        if key.startswith(required_prefix) and not key.startswith(f"{required_prefix}pooler.")
    ]
    if missing_keys:
        raise ValueError(f"its weights lack {min(missing_keys)}")
    if hasattr(model, "pooler"):
        model.pooler = None  # PoolingEncoder replaces it
    copy_weights_to_memory(model)
    return model


@contextmanager
def _open_pretrained(name: str, *, config_only: bool = False) -> Iterator[tuple[Any, Path]]:
    """Yield transformers and a local directory with the files of the model called name.

    Any error within the context becomes a ModelUnavailableError. transformers never gets a hub
    name: with one, it sends requests even for a cached model.
    """
    directory = fetch_pretrained_model(name, config_only=config_only)
    with hub.translate_errors(name), _import_transformers() as transformers:
        yield transformers, directory


@contextmanager
def _import_transformers() -> Iterator[Any]:
    """Yield transformers, whose import takes seconds, with its warnings and progress bars off."""
    import transformers

    logging = transformers.utils.logging
    previous_verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    previous_hook = logging.set_tqdm_hook(
        lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs)
    )
    try:
        yield transformers
    finally:
        logging.set_verbosity(previous_verbosity)
        logging.set_tqdm_hook(previous_hook)
