"""A trained member's network on ONNX Runtime, in a form that torch can still load.

The writer is imported only to build a graph, so loading an int8 one does not wait for onnx.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from textlathe.graphs.checkpoint import Checkpoint, has_weights_file
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.storage.manifest import NetworkRecord, NetworkType

_INT8_FILE = "int8.onnx"


@dataclass(eq=False, repr=False)
class CheckpointNetwork(OnnxNetwork):
    """A checkpoint and its graph. A float32 graph is not saved, because it can be rebuilt."""

    checkpoint: Checkpoint
    is_int8: bool

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        """Return the float32 network."""
        from textlathe.graphs.bert import build_bert_graph
        from textlathe.graphs.bilstm import build_bilstm_graph

        build_graph = build_bilstm_graph if checkpoint.type == "bilstm" else build_bert_graph
        graph = build_graph(checkpoint)
        return cls(graph.model, checkpoint, is_int8=False, external_arrays=graph.external_arrays)

    def discard_float_weights(self) -> Self:
        """Return a copy of an int8 network whose graph is the only record of its weights."""
        return replace(self, checkpoint=replace(self.checkpoint, weights={}))

    def restore_checkpoint(self) -> Checkpoint:
        """Return the checkpoint. Discarded weights are replaced by the dequantized ones."""
        if self.checkpoint.weights:
            return self.checkpoint
        from textlathe.graphs.quantization import dequantize_weights

        return replace(self.checkpoint, weights=dequantize_weights(self.model))

    def describe(self) -> NetworkRecord:
        record: NetworkRecord = {"type": self.checkpoint.type}
        if self.is_int8:
            record["is_int8"] = True
        return record

    def save(self, directory: Path) -> None:
        self.checkpoint.save(directory)
        if self.is_int8:
            (directory / _INT8_FILE).write_bytes(self.model)

    @classmethod
    def load_saved(cls, directory: Path, network_type: NetworkType) -> Self:
        """Read the files that save or the network's torch class wrote."""
        if not has_int8_graph(directory):
            return cls.from_checkpoint(Checkpoint.load(directory, network_type))
        has_weights = has_weights_file(directory)
        checkpoint = Checkpoint.load(directory, network_type, has_weights=has_weights)
        return cls((directory / _INT8_FILE).read_bytes(), checkpoint, is_int8=True)


def has_int8_graph(directory: Path) -> bool:
    return (directory / _INT8_FILE).is_file()
