"""Load weights into process memory, leaving no file memory-mapped.

A mapped file cannot be replaced on Windows. Elsewhere, overwriting it in place changes the loaded
model's weights or crashes the process with SIGBUS.
"""

from itertools import chain
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn


def load_weights(path: Path) -> dict[str, Tensor]:
    """Return the tensors of the safetensors file at path, on the CPU."""
    return load_file(path, backend="pread")


def copy_weights_to_memory(model: nn.Module) -> None:
    """Replace the storage of every parameter and buffer of model with a copy.

    transformers returns views of the mapped checkpoint, and its disable_mmap option is ignored
    for .bin files.
    """
    for tensor in chain(model.parameters(), model.buffers()):
        tensor.data = tensor.data.clone()
