"""Emulate a pooling and a linear head in a transformers classifier, which reads the first token.

First-token pooling needs only step 4. Mean pooling is done by one appended encoder layer:

1. Its queries and keys are zero, so attention is uniform over the unmasked tokens, and its value
   projection is the head. The attention output is therefore the logits, in the first dimensions.
2. Its output projection amplifies the logits, so that the residual connection is negligible.
3. The bias of that projection sets the last two dimensions to huge opposite constants. They
   dominate the variance, so the layer norms only shift and rescale the logits. The third
   dimension from the end stays zero, and so measures the shift.
4. The classifier's first layer subtracts the shift and scales the logits into the linear range of
   its tanh or ReLU, and its second layer scales them back.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from textlathe.encoders.pooling import Pooling
from textlathe.nn import pretrained
from textlathe.nn.encoders import bert_forward

_RESERVED_DIMENSION_COUNT = 3  # the zero and the two constants of step 3
_LOGIT_GAIN = 1e5  # step 2
_LAYER_NORM_ANCHOR = 1e9  # step 3
_ACTIVATION_INPUT_SCALE = 1e-4  # step 4
_RELU_LOGIT_OFFSET = 100  # keeps negative logits positive through a ReLU


def can_emulate(backbone: pretrained.Model, pooling: Pooling, class_count: int) -> bool:
    return (
        bert_forward.supports_fast_forward(backbone)
        and pooling.modes in (("mean",), ("cls",))
        and not pooling.skipped_token_count
        and all(layer.activation == "identity" for layer in pooling.dense_layers)
        and class_count + _RESERVED_DIMENSION_COUNT <= backbone.config.hidden_size
    )


@torch.no_grad()
def build_pooling_classifier(
    backbone: pretrained.Model, pooling: Pooling, head: nn.Linear
) -> pretrained.Model:
    """Return a classifier whose float32 logits are within about 1e-3 of head's."""
    weight, bias = _merge_linear_layers(pooling, head)
    class_count = len(bias)
    is_mean = pooling.modes == ("mean",)
    config = copy.deepcopy(backbone.config)
    config.num_hidden_layers += 1 if is_mean else 0
    config.num_labels = class_count
    model = pretrained.create_classifier(config)
    model.base_model.load_state_dict(backbone.state_dict(), strict=False)
    dense, classifier = bert_forward.get_head_layers(model)
    _zero_linear_layers(dense, classifier)

    if is_mean:
        pooling_layer = bert_forward.get_layer_modules(model.base_model)[-1]
        logit_scale = _configure_mean_pooling(pooling_layer, weight, bias)
        dense_gain = _ACTIVATION_INPUT_SCALE / logit_scale
        dense.weight[:class_count].fill_diagonal_(dense_gain)
        dense.weight[:class_count, -_RESERVED_DIMENSION_COUNT] = -dense_gain
    else:
        dense.weight[:class_count] = weight * _ACTIVATION_INPUT_SCALE
        dense.bias[:class_count] = bias * _ACTIVATION_INPUT_SCALE
    classifier.weight.fill_diagonal_(1 / _ACTIVATION_INPUT_SCALE)
    if config.model_type == "distilbert":  # Its head has a ReLU instead of a tanh.
        dense.bias[:class_count] += _RELU_LOGIT_OFFSET * _ACTIVATION_INPUT_SCALE
        classifier.bias[:] = -_RELU_LOGIT_OFFSET
    return model


def _merge_linear_layers(pooling: Pooling, head: nn.Linear) -> tuple[Tensor, Tensor]:
    """Return the weight [classes, hidden_size] and the bias of the dense layers and head in one."""
    weight: Tensor = head.weight
    bias: Tensor = head.bias
    for layer in reversed(pooling.dense_layers):
        bias = bias + weight @ torch.tensor(layer.bias)
        weight = weight @ torch.tensor(layer.weight)
    return weight, bias


def _configure_mean_pooling(layer: dict[str, Any], weight: Tensor, bias: Tensor) -> float:
    """Apply steps 1 to 3 to layer, and return the factor by which its output scales the logits."""
    class_count, hidden_size = weight.shape
    _zero_linear_layers(*layer.values())
    layer["value"].weight[:class_count] = weight
    layer["value"].bias[:class_count] = bias
    layer["out"].weight.fill_diagonal_(_LOGIT_GAIN)
    layer["out"].bias[-2:] = torch.tensor([_LAYER_NORM_ANCHOR, -_LAYER_NORM_ANCHOR])
    standard_deviation = _LAYER_NORM_ANCHOR * math.sqrt(2 / hidden_size)
    return _LOGIT_GAIN / standard_deviation


def _zero_linear_layers(*modules: object) -> None:
    for module in modules:
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.weight)
            nn.init.zeros_(module.bias)
