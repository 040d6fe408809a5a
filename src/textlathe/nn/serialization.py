"""Convert between the torch network of a classifier's member and its manifest record."""

from pathlib import Path

from textlathe.nn.decoders.classifier import DecoderClassifier
from textlathe.nn.encoders.bilstm import BiLSTMClassifier
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder, TransformersClassifier
from textlathe.nn.sequence_model import SequenceModel
from textlathe.runtime.device import choose_device
from textlathe.storage.manifest import NetworkRecord


def describe_torch_network(network: object) -> NetworkRecord | None:
    """Return the record of network, or None if load_torch_network cannot restore its class."""
    match network:
        case PoolingEncoder() if not network.pooling.is_plain_mean:
            return {"type": "pooling_encoder"}
        case PoolingEncoder():
            return {"type": "mean_pooling_encoder"}
        case TransformersClassifier():
            return {"type": "transformers_classifier"}
        case BiLSTMClassifier():
            return {"type": "bilstm"}
        case DecoderClassifier():
            return {"type": "decoder"}
        case _:
            return None


def load_torch_network(
    record: NetworkRecord, directory: Path, *, has_head: bool, device: str | None
) -> SequenceModel:
    """Return the network that is saved in directory, on device or else on the best available.

    has_head matters only for a mean-pooling encoder: every other network has a head.
    """
    network: SequenceModel
    match record["type"]:
        case "mean_pooling_encoder" | "pooling_encoder":
            network = PoolingEncoder.load(directory, has_head)
        case "transformers_classifier":
            network = TransformersClassifier.load(directory)
        case "bilstm":
            network = BiLSTMClassifier.load(directory)
        case "decoder":
            network = DecoderClassifier.load(directory)
        case network_type:
            raise ValueError(f"{network_type!r} is not a type of torch network")
    network.move_to_device(choose_device(device))
    return network
