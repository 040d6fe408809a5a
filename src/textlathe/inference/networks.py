"""Convert between a member's network and its manifest record, and choose what runs the network.

torch is imported only for a network that it runs, because that import takes seconds.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from textlathe.encoders.static_table import StaticTable
from textlathe.errors import InputError
from textlathe.graphs.checkpoint import can_write_graph, has_weights_file
from textlathe.graphs.checkpoint_network import CheckpointNetwork, has_int8_graph
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.inference.scorers.base import Network
from textlathe.runtime.extras import is_torch_installed, require_torch
from textlathe.runtime.hardware import Hardware, detect_hardware
from textlathe.storage.manifest import NetworkRecord


def describe_network(network: Network) -> NetworkRecord | None:
    """Return the record of network, or None if it is of a user's class, which its scorer loads."""
    match network:
        case CheckpointNetwork():
            return network.describe()
        case OnnxNetwork():
            return {"type": "onnx"}
        case StaticTable():
            return {"type": "static_table"}
    if not is_torch_installed():
        return None

    from textlathe.nn.serialization import describe_torch_network

    return describe_torch_network(network)


def load_network(
    record: NetworkRecord, directory: Path, *, has_head: bool, device: str | None
) -> Network:
    """Return the network that is saved in directory, on device or else on the best available."""
    network_type = record["type"]
    if network_type == "static_table":
        return StaticTable.load(directory)
    if network_type == "onnx":
        if device not in (None, "cpu"):
            raise InputError(f"An exported model runs on the CPU, not on device={device!r}.")
        return OnnxNetwork.load(directory)

    is_int8 = has_int8_graph(directory)
    has_graph = is_int8 or can_write_graph(directory, network_type)
    if has_graph and not is_torch_faster(detect_hardware(device), is_int8=is_int8):
        network = CheckpointNetwork.load_saved(directory, network_type)
        if has_head and not network.checkpoint.has_head:
            raise ValueError(f"the classification head of {directory.name} is missing")
        return network

    require_torch(f"The network of the member {directory.name}")
    from textlathe.nn.serialization import load_torch_network

    if not is_int8 or has_weights_file(directory):
        return load_torch_network(record, directory, has_head=has_head, device=device)
    network = CheckpointNetwork.load_saved(directory, network_type)
    with TemporaryDirectory() as name:
        network.restore_checkpoint().save(Path(name))
        return load_torch_network(record, Path(name), has_head=has_head, device=device)


def is_torch_faster(hardware: Hardware, *, is_int8: bool) -> bool:
    """Return whether torch replaces a graph: on a GPU always, and with AMX unless it is in int8."""
    return not hardware.is_cpu or (hardware.has_amx and not is_int8 and is_torch_installed())


def convert_torch_network(network: Network) -> CheckpointNetwork | None:
    """Return a torch network as a float32 graph, or None if the writer cannot convert it."""
    record = describe_network(network)
    if record is None or record["type"] == "decoder":  # Saving a large one would take seconds.
        return None
    with TemporaryDirectory() as name:
        directory = Path(name)
        network.save(directory)
        if not can_write_graph(directory, record["type"]):
            return None
        return CheckpointNetwork.load_saved(directory, record["type"])
