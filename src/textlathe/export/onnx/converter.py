"""Convert the network of one scorer to an ONNX file, in float32 or int8."""

from textlathe.data.inputs import InputBatch
from textlathe.graphs.builder import serialize_network
from textlathe.graphs.checkpoint_network import CheckpointNetwork
from textlathe.graphs.int8 import tokenize_calibration_texts
from textlathe.graphs.onnx_network import OnnxNetwork
from textlathe.graphs.quantization import quantize_model
from textlathe.inference.networks import convert_torch_network
from textlathe.inference.scorers.base import NeuralScorer

_CALIBRATION_ROW_COUNT = 48


def get_trained_int8_scorer(scorer: NeuralScorer) -> NeuralScorer | None:
    """Return scorer with the int8 graph that training made and checked, if it has one."""
    network = scorer.network
    if isinstance(network, CheckpointNetwork) and network.is_int8:
        return scorer.replace_network(OnnxNetwork(network.model))
    return None


class ScorerConverter:
    """The ONNX versions of one member's scorer.

    The constructor builds the float32 version, or raises InputError.
    """

    def __init__(self, member_name: str, scorer: NeuralScorer) -> None:
        self._scorer = scorer
        self._network = _build_float32_network(member_name, scorer)

    def create_float32_scorer(self) -> NeuralScorer:
        return self._scorer.replace_network(OnnxNetwork(serialize_network(self._network)))

    def create_int8_scorer(self, inputs: InputBatch) -> NeuralScorer:
        """Return a quantized scorer, whose calibration includes the first rows of inputs."""
        scorer = self._scorer
        inputs = inputs.slice_rows(0, _CALIBRATION_ROW_COUNT)
        batches = [scorer.tokenizer(batch) for batch in scorer.split_network_inputs(inputs)]
        batches.append(tokenize_calibration_texts(scorer.tokenizer))
        return scorer.replace_network(OnnxNetwork(quantize_model(self._network, batches)))


def _build_float32_network(member_name: str, scorer: NeuralScorer) -> OnnxNetwork:
    """Return the writer's graph of the network if it knows the architecture, or else a trace."""
    network = scorer.network
    if isinstance(network, CheckpointNetwork):
        if network.is_int8:
            return CheckpointNetwork.from_checkpoint(network.restore_checkpoint())
        return network
    if (converted := convert_torch_network(network)) is not None:
        return converted

    from textlathe.export.onnx.tracing import trace_scorer  # imports torch

    return trace_scorer(member_name, scorer)
