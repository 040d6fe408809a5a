"""Run a frozen pretrained encoder on the fastest engine that gives accurate embeddings."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Literal

import xxhash

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.encoders.files import read_static_table
from textlathe.graphs import int8
from textlathe.graphs.architectures import is_known_architecture
from textlathe.graphs.checkpoint import Checkpoint, can_write_graph
from textlathe.graphs.checkpoint_network import CheckpointNetwork
from textlathe.inference.networks import convert_torch_network, is_torch_faster
from textlathe.inference.pretrained_encoder import PretrainedEncoder
from textlathe.inference.scorers.base import Network
from textlathe.inference.scorers.probe import l2_normalize
from textlathe.runtime import hub
from textlathe.runtime.extras import is_torch_installed, require_torch
from textlathe.runtime.hardware import Hardware

if TYPE_CHECKING:
    from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder

# "int8" and "float32" run on ONNX Runtime. "int8" becomes "float32" if it fails its check.
type Engine = Literal["int8", "float32", "torch"]

_SAMPLE_ROW_COUNT = 256
# With AMX, torch is timed only if embedding takes long enough to repay importing it.
_MIN_COMPARED_SECONDS = 30
_MIN_TORCH_SPEEDUP = 1.25  # keeps timing noise from changing the choice between runs


@dataclass(frozen=True)
class TextEmbedder:
    """A pretrained encoder that is ready to run, on ONNX Runtime, on torch, or as a static table.

    Attributes:
        tokenizer: It adds the encoder's prompt.
        network: Maps tokens to embeddings, which are not normalized.
        fingerprint: A hash of everything that determines the embedding of given tokens. None for
            a static table, which is faster than any cache.
        timed_engine: The engine, if a timing chose it. Passing it again repeats the choice.
    """

    tokenizer: EncoderTokenizer
    network: Network
    fingerprint: bytes | None
    timed_engine: Engine | None = None


def open_embedder(
    encoder: PretrainedEncoder,
    hardware: Hardware,
    inputs: InputBatch,
    *,
    layer_count: int | None = None,
    engine: Engine | None = None,
) -> TextEmbedder:
    """Load the weights of encoder.

    Args:
        encoder: The result of `open_encoder`.
        hardware: The device. ONNX Runtime and static tables use only the CPU.
        inputs: The texts that will be embedded, in random order. The first ones check int8.
        layer_count: Keep only this many layers, counted from the input.
        engine: None means the fastest one. An architecture that the writer does not know always
            runs on torch.
    """
    tokenizer = encoder.tokenizer
    if encoder.specification.is_static:
        table = read_static_table(encoder.specification, tokenizer.backend)
        return TextEmbedder(tokenizer, table, fingerprint=None)

    uses_torch = engine == "torch" or (engine is None and not hardware.is_cpu)
    network = None if uses_torch else _build_float32_network(encoder, layer_count)
    if network is None:
        return _open_torch_embedder(encoder, hardware, layer_count)
    sample = tokenizer(InputBatch(inputs.first[:_SAMPLE_ROW_COUNT]))
    if engine != "float32":
        network = _quantize_if_accurate(network, tokenizer, int8.select_sample(sample))
    if engine is None and is_torch_faster(hardware, is_int8=network.is_int8):
        return _open_torch_embedder(encoder, hardware, layer_count)
    embedder = TextEmbedder(tokenizer, network, network.compute_fingerprint())
    if engine is not None or not (hardware.has_amx and is_torch_installed()):
        return embedder

    # AMX accelerates both int8 and torch's bfloat16, so only a measurement can choose.
    int8_seconds = _measure_seconds(network, sample)
    if int8_seconds * len(inputs) / len(sample) < _MIN_COMPARED_SECONDS:
        return replace(embedder, timed_engine="int8")
    torch_embedder = _open_torch_embedder(encoder, hardware, layer_count)
    torch_embedder.network.run(sample)  # oneDNN compiles a kernel for each new shape.
    if _measure_seconds(torch_embedder.network, sample) * _MIN_TORCH_SPEEDUP < int8_seconds:
        return replace(torch_embedder, timed_engine="torch")
    return replace(embedder, timed_engine="int8")


def _build_float32_network(
    encoder: PretrainedEncoder, layer_count: int | None
) -> CheckpointNetwork | None:
    """Return the graph of encoder, or None if the writer does not know its architecture."""
    specification = encoder.specification
    with hub.translate_errors(specification.name):
        if can_write_graph(specification.directory, "pooling_encoder"):
            return CheckpointNetwork.from_checkpoint(
                Checkpoint.load_pretrained(specification.directory, encoder.pooling, layer_count)
            )
    if not is_known_architecture(specification.config):
        return None
    # The weights are sharded or pickled, so transformers has to read them.
    return convert_torch_network(_load_torch_encoder(encoder, layer_count))


def _quantize_if_accurate(
    network: CheckpointNetwork, tokenizer: EncoderTokenizer, sample: TokenizedBatch
) -> CheckpointNetwork:
    """Return network in int8 if that preserves the embeddings of sample, or else unchanged.

    The calibration uses none of the user's texts. Every dataset therefore gets the same graph, and
    cached embeddings stay valid when rows are added.
    """
    if not int8.benefits_from_int8(network):
        return network
    quantized = int8.quantize_network(network, tokenizer)
    expected = l2_normalize(network.run(sample))
    if int8.preserves_embeddings(expected, l2_normalize(quantized.run(sample))):
        return quantized.discard_float_weights()
    return network


def _open_torch_embedder(
    encoder: PretrainedEncoder, hardware: Hardware, layer_count: int | None
) -> TextEmbedder:
    network = _load_torch_encoder(encoder, layer_count)
    from textlathe.runtime.device import choose_device

    pooling = encoder.pooling
    activations = [layer.activation for layer in pooling.dense_layers]
    settings = (
        encoder.specification.config,
        pooling.modes,
        pooling.skipped_token_count,
        activations,
        hardware.dtype_name,
    )
    digest = xxhash.xxh3_128(repr(settings).encode())
    for weight in network.parameters():
        digest.update(weight.detach().numpy().tobytes())
    network.move_to_device(choose_device(hardware.device_name))
    return TextEmbedder(encoder.tokenizer, network, digest.digest())


def _load_torch_encoder(encoder: PretrainedEncoder, layer_count: int | None) -> PoolingEncoder:
    """Return the encoder on the CPU, in float32."""
    require_torch(f"The encoder {encoder.specification.name}")
    from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder
    from textlathe.nn.pretrained import load_backbone

    return PoolingEncoder(load_backbone(encoder.specification, layer_count), None, encoder.pooling)


def _measure_seconds(network: Network, tokens: TokenizedBatch) -> float:
    start_time = perf_counter()
    network.run(tokens)
    return perf_counter() - start_time
