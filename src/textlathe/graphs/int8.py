"""Create the int8 version of a network, and check it against float32."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer, TokenizedBatch
from textlathe.graphs.checkpoint_network import CheckpointNetwork
from textlathe.runtime.array_types import FloatArray

# For a check on predictions. Fewer rows cannot show that int8 preserves the accuracy.
MIN_CHECKED_ROW_COUNT = 100
MAX_ACCURACY_LOSS = 0.001  # as the float32 probabilities expect it

# A smaller graph spends its time outside its matrix multiplications, so int8 gains nothing.
_MIN_GRAPH_BYTES = 2_000_000
# A sample has at least this many rows, and more while it has fewer than _SAMPLE_TOKENS tokens.
_MIN_SAMPLE_ROW_COUNT = 6
_SAMPLE_TOKENS = 256
_MAX_EMBEDDING_ERROR = 0.1


def benefits_from_int8(network: CheckpointNetwork) -> bool:
    """Return whether int8 would be faster. ONNX's LSTM operator stays in float32."""
    weight_bytes = sum(array.nbytes for array in network.external_arrays.values())
    return network.checkpoint.type != "bilstm" and weight_bytes >= _MIN_GRAPH_BYTES


def tokenize_calibration_texts(tokenizer: EncoderTokenizer) -> TokenizedBatch:
    """Tokenize texts of several lengths, styles and scripts, which every calibration includes."""
    content = files(__package__).joinpath("calibration_texts.txt").read_text(encoding="utf-8")
    return tokenizer(InputBatch(["", *content.splitlines()]))


def quantize_network(
    network: CheckpointNetwork, tokenizer: EncoderTokenizer, samples: Sequence[TokenizedBatch] = ()
) -> CheckpointNetwork:
    """Return network in int8, calibrated on the built-in texts and on samples."""
    from textlathe.graphs.quantization import quantize_model  # imports onnx

    model = quantize_model(network, [tokenize_calibration_texts(tokenizer), *samples])
    return CheckpointNetwork(model, network.checkpoint, is_int8=True)


def select_sample(tokens: TokenizedBatch) -> TokenizedBatch:
    """Return the first rows of tokens: few enough to run in float32 at little cost."""
    row_count = max(_MIN_SAMPLE_ROW_COUNT, int((tokens.lengths.cumsum() <= _SAMPLE_TOKENS).sum()))
    return tokens.take(np.arange(min(row_count, len(tokens))))


def preserves_embeddings(expected: FloatArray, actual: FloatArray) -> bool:
    """Return whether embeddings [rows, size] are close enough to the float32 ones."""
    return compute_embedding_error(expected, actual) <= _MAX_EMBEDDING_ERROR


def compute_embedding_error(expected: FloatArray, actual: FloatArray) -> float:
    """Return the variance of the error as a fraction of the variance between the texts.

    A cosine would not do: E5 gives unrelated texts a cosine of 0.8, and MiniLM one of 0.1.
    """
    return float((actual - expected).var(axis=0).sum() / (expected.var(axis=0).sum() + 1e-12))
