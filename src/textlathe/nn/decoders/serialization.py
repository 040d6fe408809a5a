"""Save a decoder with its tokenizer, and load one from a model directory or from transformers."""

from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import torch
from safetensors.torch import save_file

from textlathe.data.corpus.sequence_packing import (
    PACKING_CLASSES,
    ContiguousPacking,
    SequencePacking,
)
from textlathe.data.tokenization.greedy import GreedyTokenizer
from textlathe.data.tokenization.lm_tokenizer import LMTokenizer
from textlathe.errors import InputError
from textlathe.nn import pretrained
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.decoders.gpt import GPT, GPTConfig
from textlathe.nn.decoders.gpt_conversion import from_transformers
from textlathe.nn.decoders.transformers_decoder import TransformersDecoder
from textlathe.nn.weight_files import load_weights
from textlathe.nn.window import WindowModel, WindowModelConfig
from textlathe.nn.window_models import get_window_model_class
from textlathe.runtime.hub import ModelUnavailableError
from textlathe.storage.layout import DECODER_CONFIG_FILE, get_members_directory, has_manifest
from textlathe.storage.manifest import (
    Manifest,
    UnsupportedFeatureError,
    find_member,
    validate_variant,
)
from textlathe.storage.migrations import migrate_decoder_config
from textlathe.storage.model_directory import open_model_directory
from textlathe.storage.serialization import read_json, write_json

_WEIGHTS_FILE = "model.safetensors"
_EMBEDDINGS_KEY = "words"  # in the state dict of a GPT or a window model


class _CommonFields(TypedDict):
    tokenizer: str  # a key of _TOKENIZER_CLASSES
    protocol: str  # a key of PACKING_CLASSES
    window: int  # the sequence length


class _GPTRecord(_CommonFields):
    type: Literal["gpt"]
    gpt: dict[str, Any]  # a GPTConfig, whose fields are recipe keys


class _WindowModelRecord(_CommonFields):
    type: Literal["window_model"]
    window_model: dict[str, Any]  # a WindowModelConfig, likewise


class _TransformersRecord(_CommonFields):
    type: Literal["transformers"]  # transformers saves its own config.json


# The content of decoder.json.
type _DecoderRecord = _GPTRecord | _WindowModelRecord | _TransformersRecord

_DECODER_SCHEMAS = {
    "gpt": _GPTRecord,
    "window_model": _WindowModelRecord,
    "transformers": _TransformersRecord,
}
_TOKENIZER_CLASSES: dict[str, type[LMTokenizer]] = {
    "tokenizers": LMTokenizer,
    "greedy": GreedyTokenizer,
}


def load_pretrained_decoder(
    name: str, layers: int | None = None
) -> tuple[Decoder, SequencePacking]:
    """Return a decoder to fine-tune, in float32 on the CPU, and its sequence packing.

    name is a textlathe model directory, a transformers directory or a hub name. If layers is
    given, at most that many layers are kept.
    """
    directory = Path(name)
    if has_manifest(directory):
        with open_model_directory(directory) as manifest:
            network, packing = load_decoder(find_decoder_directory(directory, manifest), layers)
        if isinstance(network, WindowModel):
            raise InputError(f"{name} is a fixed-window model, but a GPT is required.")
        return network.float(), packing

    model, backend, special_tokens = pretrained.load_causal_lm(name, layers)
    native_network = from_transformers(model.config, model.state_dict())
    if native_network is not None:
        network = native_network
    else:
        network = TransformersDecoder(model)
        if reason := network.get_incompatibility_reason():
            raise ModelUnavailableError(name, reason)
    tokenizer = LMTokenizer(backend, special_tokens).with_special_tokens("bos", "eos")
    network.resize_token_embeddings(len(tokenizer))
    return network, ContiguousPacking(tokenizer, network.context_length)


def read_decoder_size(name: str) -> tuple[int, int] | None:
    """Return the layer count and the hidden size, or None if name is not a model directory."""
    if not has_manifest(Path(name)):
        return None
    network, _ = load_pretrained_decoder(name)
    output_weight, _ = network.output_parameters  # [vocabulary size, hidden size]
    return network.layer_count, output_weight.shape[1]


def find_decoder_directory(model_directory: Path, manifest: Manifest) -> Path:
    """Return the subdirectory of a language model's decoder, or of a classifier's gpt member."""
    member = find_member(manifest, "decoder")
    if member is None:
        raise InputError(
            f"{model_directory} holds no language model, only a classifier without a gpt member."
        )
    return get_members_directory(model_directory) / member["name"]


def save_decoder(network: Decoder, packing: SequencePacking, directory: Path) -> None:
    """Write the weights, decoder.json and the tokenizer into a member's directory."""
    common_fields: _CommonFields = {
        "tokenizer": "greedy" if isinstance(packing.tokenizer, GreedyTokenizer) else "tokenizers",
        "protocol": packing.name,
        "window": packing.context_length,
    }
    record: _DecoderRecord
    match network:
        case GPT(config=gpt_config):
            record = _GPTRecord(type="gpt", **common_fields, gpt=gpt_config.model_dump())
            save_file(network.state_dict(), directory / _WEIGHTS_FILE)
        case WindowModel(config=window_config):
            record = _WindowModelRecord(
                type="window_model", **common_fields, window_model=window_config.model_dump()
            )
            save_file(network.state_dict(), directory / _WEIGHTS_FILE)
        case _:
            record = _TransformersRecord(type="transformers", **common_fields)
            pretrained.save_model(network.model, directory)
    write_json(directory / DECODER_CONFIG_FILE, record)
    packing.tokenizer.save(directory)


def load_decoder(directory: Path, layers: int | None = None) -> tuple[Decoder, SequencePacking]:
    """Invert save_decoder. If layers is given, a transformer keeps at most that many layers."""
    record = _read_decoder_record(directory)
    network = _load_network(record, directory, layers)
    tokenizer = _TOKENIZER_CLASSES[record["tokenizer"]].load(directory)
    embedding_count = len(network.output_parameters[0])
    # A pretrained model's embedding table can be padded beyond its vocabulary.
    is_padded = record["tokenizer"] != "greedy" and len(tokenizer) < embedding_count
    if len(tokenizer) != embedding_count and not is_padded:
        raise ValueError(
            f"its vocabulary has {len(tokenizer):,} tokens, but its embedding table has "
            f"{embedding_count:,} rows"
        )
    return network, PACKING_CLASSES[record["protocol"]](tokenizer, record["window"])


def _read_decoder_record(directory: Path) -> _DecoderRecord:
    file_names = [path.name for path in directory.iterdir()]
    content = migrate_decoder_config(read_json(directory / DECODER_CONFIG_FILE), file_names)
    description = f"{directory.name}/{DECODER_CONFIG_FILE}"
    validate_variant(content, _DECODER_SCHEMAS, description)
    for key, known_names in (("tokenizer", _TOKENIZER_CLASSES), ("protocol", PACKING_CLASSES)):
        if content[key] not in known_names:
            raise UnsupportedFeatureError(f"{description} has the unknown {key} {content[key]!r}")
    return cast(_DecoderRecord, content)


def _load_network(record: _DecoderRecord, directory: Path, layers: int | None) -> Decoder:
    if record["type"] == "transformers":
        model = pretrained.load_saved_model(directory, "AutoModelForCausalLM", layers)
        return TransformersDecoder(model)

    weights = load_weights(directory / _WEIGHTS_FILE)
    vocabulary_size = len(weights[_EMBEDDINGS_KEY])
    if record["type"] == "gpt":
        config = GPTConfig(**record["gpt"])
        if layers:
            config = config.replace(layers=min(layers, config.layers))
        return GPT.from_weights(config, vocabulary_size, weights.__getitem__)

    window_config = WindowModelConfig(**record["window_model"])
    with torch.random.fork_rng([]):  # The discarded initialization must not advance the RNG.
        network = get_window_model_class(window_config.kind)(window_config, vocabulary_size)
    network.load_state_dict(weights)
    return network
