"""Convert a network that has no hand-written graph to ONNX, with torch's exporter."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.errors import InputError
from textlathe.graphs.checkpoint import MAX_GRAPH_BYTES
from textlathe.graphs.onnx_network import INPUT_NAMES, OUTPUT_NAME, OnnxNetwork
from textlathe.inference.scorers.base import Network, NeuralScorer
from textlathe.nn.sequence_model import SequenceModel
from textlathe.runtime.telemetry import disable_telemetry

_OUTPUT_TOLERANCE = 1e-3  # relative to 1 + the largest output

# A trace can record a dynamic size as a constant, so it is verified on other shapes than its own:
# a batch with an empty text and a truncated one, and a single row.
_SAMPLE_TEXT = "my parcel is 3 days late, "
_TRACE_INPUTS = InputBatch([_SAMPLE_TEXT, "a"])
_VERIFICATION_INPUTS = (
    InputBatch(["", _SAMPLE_TEXT * 400, _SAMPLE_TEXT * 2, _SAMPLE_TEXT * 2]),
    InputBatch([_SAMPLE_TEXT * 2]),
)


class _PaddedBatch(NamedTuple):
    """A traceable substitute for TokenizedBatch, of which a padded forward pass calls only pad."""

    ids: Tensor
    token_type_ids: Tensor
    mask: Tensor

    def pad(self, pad_id: int) -> tuple[Tensor, Tensor, Tensor]:
        return self.ids.where(self.mask > 0, pad_id), self.token_type_ids, self.mask


class _TensorInputAdapter(nn.Module):
    """Give a network the signature that the exporter needs: tensors only."""

    def __init__(self, network: SequenceModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.network(_PaddedBatch(ids, segments, mask))
        return output


def trace_scorer(member_name: str, scorer: NeuralScorer) -> OnnxNetwork:
    """Return a verified trace of scorer's network, which is left on the CPU in float32."""
    disable_telemetry()  # torch's exporter may import ONNX Runtime.
    network = scorer.network
    assert isinstance(network, SequenceModel)
    network.cpu().float().eval()
    if sum(parameter.nbytes for parameter in network.parameters()) > MAX_GRAPH_BYTES:
        raise InputError(f"{member_name} is too large for an ONNX file, which holds up to 2 GB.")
    traced = OnnxNetwork(_trace_network(member_name, network, scorer.tokenizer(_TRACE_INPUTS)))
    for inputs in _VERIFICATION_INPUTS:
        if not _has_same_outputs(network, traced, scorer.tokenizer(inputs)):
            raise InputError(
                f"{member_name} cannot be exported: its ONNX graph does not reproduce the "
                "outputs of its torch network."
            )
    return traced


def _trace_network(member_name: str, network: SequenceModel, example: TokenizedBatch) -> bytes:
    """Trace network on example, with a dynamic row count and length."""
    inputs = tuple(torch.as_tensor(array, dtype=torch.long) for array in example.pad(0))
    dynamic_shape = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    try:
        with _suppress_exporter_warnings(), torch.no_grad():
            program = torch.onnx.export(
                _TensorInputAdapter(network).eval(),
                inputs,
                input_names=INPUT_NAMES,
                output_names=[OUTPUT_NAME],
                dynamic_shapes=[dynamic_shape for _ in INPUT_NAMES],
                verbose=False,
            )
    except Exception as error:  # The exporter's exceptions share no base class.
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{member_name} cannot be exported to ONNX: {reason}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, which contain local file paths
    return bytes(model.SerializeToString())


def _has_same_outputs(original: Network, converted: Network, tokens: TokenizedBatch) -> bool:
    expected = original.run(tokens)
    try:
        max_error = abs(converted.run(tokens) - expected).max()
    except Exception:  # ONNX Runtime's exceptions share no base class.
        return False
    return bool(max_error < _OUTPUT_TOLERANCE * (1 + abs(expected).max()))


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """Hide the exporter's warnings, such as one for each optional package that is missing."""
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)
