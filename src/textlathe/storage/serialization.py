"""Read and write JSON and safetensors files."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file


def copy_weight_permissions(directory: Path, reference_file: Path) -> None:
    """Give every safetensors file under directory the mode of reference_file.

    safetensors creates files that only their owner can read, regardless of the umask.
    """
    for path in directory.rglob("*.safetensors"):
        shutil.copymode(reference_file, path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def write_arrays(path: Path, **arrays: NDArray[Any]) -> None:
    """Write a safetensors file whose tensor names are the keywords."""
    # safetensors ignores strides, so it would save a transposed view with permuted elements.
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)
