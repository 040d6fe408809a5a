"""Run an ONNX graph on the CPU with ONNX Runtime. This module does not import onnx."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from textlathe.data.batching import batch_by_token_budget, restore_row_order
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.errors import InputError
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.telemetry import disable_telemetry
from textlathe.runtime.thread_pool import THREAD_COUNT, parallel_map
from textlathe.storage.layout import ONNX_FILE

INPUT_NAMES = ("ids", "segments", "mask")  # each [rows, length]
OUTPUT_NAME = "vectors"  # [rows, output_size] or, without a head, [rows, hidden_size]
EMBEDDINGS_NAME = "embeddings"  # the input of the head; traced graphs and older exports lack it

_MIN_BATCH_TOKENS = 64
_MAX_BATCH_TOKENS = 256  # the activations of a larger batch exceed a core's cache
_BATCHES_PER_THREAD = 2  # for a small input, within those limits
_LOG_LEVEL_FATAL = 4


@dataclass(eq=False, repr=False)
class OnnxNetwork:
    """Runs one batch on each core, which has less overhead than a multithreaded matmul."""

    model: bytes  # a serialized ModelProto
    # By name, the initializers that model only declares. A network to save has none.
    external_arrays: dict[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)

    def run(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the output vector of each row of tokens."""
        return self._compute_output(OUTPUT_NAME, tokens)

    def embed(self, tokens: TokenizedBatch) -> FloatArray:
        """Return the vector of each row of tokens that a classification head reads."""
        if EMBEDDINGS_NAME not in [output.name for output in self.session.get_outputs()]:
            raise InputError("This export has no embeddings. Use the model that it was made from.")
        return self._compute_output(EMBEDDINGS_NAME, tokens)

    def compute_fingerprint(self) -> bytes:
        """Return a hash of the graph and its weights."""
        digest = xxhash.xxh3_128(self.model)
        for array in self.external_arrays.values():
            digest.update(array.tobytes())
        return digest.digest()

    def _compute_output(self, name: str, tokens: TokenizedBatch) -> FloatArray:
        batches = _batch_by_length(tokens.lengths)
        self.session  # noqa: B018 (created here, or else each thread would create its own)
        outputs = parallel_map(partial(self._run_batch, name), map(tokens.take, batches))
        return restore_row_order(outputs, batches)

    def _run_batch(self, output_name: str, tokens: TokenizedBatch) -> FloatArray:
        """Return the outputs, each averaged over its row's chunks if long texts have several."""
        chunks, pooling_weights = tokens.split_chunks()
        outputs: FloatArray = self.run_session([output_name], chunks)[0]
        return outputs if pooling_weights is None else pooling_weights @ outputs

    def run_session(self, output_names: list[str], tokens: TokenizedBatch) -> list[FloatArray]:
        """Return the named outputs of the graph for tokens, padded into one batch."""
        arrays = dict(zip(INPUT_NAMES, tokens.pad(0), strict=True))
        feed = {node.name: arrays[node.name].astype(np.int64) for node in self.session.get_inputs()}
        return list(self.session.run(output_names, feed))

    @cached_property
    def session(self) -> Any:
        """The InferenceSession. It is created lazily, because a cascade may never reach it."""
        disable_telemetry()
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The caller may have imported it earlier.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_LEVEL_FATAL
        options.enable_mem_pattern = False  # It would cache an allocation plan for each shape.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        values = [  # The session copies them.
            onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))
            for array in self.external_arrays.values()
        ]
        if values:
            options.add_external_initializers(list(self.external_arrays), values)
        try:
            return onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise InputError(f"The model's ONNX graph is corrupt: {error}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "session"}  # unpicklable

    def save(self, directory: Path) -> None:
        assert not self.external_arrays
        (directory / ONNX_FILE).write_bytes(self.model)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls((directory / ONNX_FILE).read_bytes())


def _batch_by_length(lengths: IntArray) -> list[IntArray]:
    """Return batches of row indices, longest rows first. The rows of a batch have one length.

    Padding would change the order of floating-point sums, and int8 rounding would amplify the
    difference, so a row's output would depend on its batch.
    """
    batch_tokens = int(lengths.sum()) // (_BATCHES_PER_THREAD * THREAD_COUNT)
    batch_tokens = min(max(batch_tokens, _MIN_BATCH_TOKENS), _MAX_BATCH_TOKENS)
    sorted_indices = np.argsort(-lengths, kind="stable")
    groups = np.split(sorted_indices, np.flatnonzero(np.diff(lengths[sorted_indices])) + 1)
    return [
        group[batch]
        for group in groups
        for batch in batch_by_token_budget(lengths[group], batch_tokens)
    ]
