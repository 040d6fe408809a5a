"""Estimate the time of a transformer's forward pass and optimizer step on this machine.

An estimate is the sum of matrix multiplication FLOPs and of "passes": elementwise operations over
activations or weights, each of which costs as much as one activation function. Pass counts cannot
be derived from the architecture, so they were fitted to timings of each family of networks.
"""

from dataclasses import dataclass
from typing import NamedTuple

from textlathe.runtime.throughput import OperationCosts

_FLOPS_PER_WEIGHT = 2  # one multiplication and one addition for each token


class TransformerSize(NamedTuple):
    """The depth and the width of a transformer."""

    layer_count: int
    hidden_size: int

    @property
    def is_static(self) -> bool:
        """Whether the model is a static embedding table."""
        return self.layer_count == 0

    @property
    def layer_parameter_count(self) -> int:
        """The weights of a standard layer: 4 square matrices in attention and 8 in the MLP."""
        return 12 * self.hidden_size**2

    @property
    def parameter_count(self) -> int:
        """The weights of all layers, if they are standard ones. Embeddings are excluded."""
        return self.layer_count * self.layer_parameter_count


@dataclass(frozen=True, kw_only=True)
class CostCoefficients:
    """The fitted overheads of one family of networks.

    Attributes:
        passes_per_activation: Passes for each element of a token's hidden state in each layer.
        passes_per_attended_token: Further such passes for each token in the attention span.
        passes_per_logit: Passes for each vocabulary logit, which the softmax and the loss make.
        passes_per_updated_parameter: Passes of the optimizer for each trainable weight.
        backward_to_forward_ratio: The time of a backward pass, in forward passes.
        dispatch_seconds_per_layer: Python's overhead in each step, which dominates on a GPU.
    """

    passes_per_activation: float
    passes_per_attended_token: float
    passes_per_logit: float
    passes_per_updated_parameter: float
    backward_to_forward_ratio: float
    dispatch_seconds_per_layer: float


# Fitted to the encoders of classify/planning/encoder_catalog.py.
CLASSIFIER_COEFFICIENTS = CostCoefficients(
    passes_per_activation=58,
    passes_per_attended_token=0.28,
    passes_per_logit=3,
    passes_per_updated_parameter=12,
    backward_to_forward_ratio=2.1,
    dispatch_seconds_per_layer=1.5e-3,
)
# Fitted to the model sizes of lm/policy.py.
LANGUAGE_MODEL_COEFFICIENTS = CostCoefficients(
    passes_per_activation=45,
    passes_per_attended_token=0.12,
    passes_per_logit=5,
    passes_per_updated_parameter=8,
    backward_to_forward_ratio=2.0,
    dispatch_seconds_per_layer=1.2e-3,
)


@dataclass(frozen=True, kw_only=True)
class TransformerCostModel:
    """Time estimates for one network on one device."""

    coefficients: CostCoefficients
    operation_costs: OperationCosts
    size: TransformerSize
    hidden_parameter_count: int  # all weights except the embeddings

    def estimate_token_seconds(self, attention_length: float, logit_count: int = 0) -> float:
        """Return the forward time of one token.

        Args:
            attention_length: The length of the sequence that contains the token.
            logit_count: The number of vocabulary logits that are computed for the token.
        """
        coefficients = self.coefficients
        layer_count, hidden_size = self.size
        flops = _FLOPS_PER_WEIGHT * (self.hidden_parameter_count + logit_count * hidden_size)
        passes_per_activation = (
            coefficients.passes_per_activation
            + coefficients.passes_per_attended_token * attention_length
        )
        passes = layer_count * hidden_size * passes_per_activation
        passes += logit_count * coefficients.passes_per_logit
        return (
            flops * self.operation_costs.seconds_per_matmul_flop
            + passes * self.operation_costs.seconds_per_element
        )

    def estimate_step_seconds(
        self, forward_seconds: float, updated_parameter_count: int, backward_fraction: float = 1
    ) -> float:
        """Return the time of one optimizer step, including its forward and backward passes.

        Args:
            forward_seconds: The forward time of the step's whole batch.
            updated_parameter_count: The number of weights that the optimizer updates.
            backward_fraction: The fraction of the layers that the backward pass traverses.
        """
        coefficients = self.coefficients
        backward_ratio = coefficients.backward_to_forward_ratio * backward_fraction
        update_passes = updated_parameter_count * coefficients.passes_per_updated_parameter
        return (
            forward_seconds * (1 + backward_ratio)
            + update_passes * self.operation_costs.seconds_per_element
            + self.size.layer_count * coefficients.dispatch_seconds_per_layer
        )
