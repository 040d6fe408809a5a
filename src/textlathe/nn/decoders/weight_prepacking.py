"""Preparing a decoder's weights for generation, where each forward pass has only a few rows.

With so few rows, a CPU spends most of a matrix multiplication on rearranging the weight into its
kernel's layout. Prepacking does that once.
"""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from textlathe.nn.cpu_kernels import PrepackedLinear, supports_prepacking
from textlathe.nn.decoders.base import Decoder
from textlathe.nn.decoders.gpt import GPT
from textlathe.nn.linear_cross_entropy import center_output_weight

type OutputProjection = Callable[[Tensor], Tensor]  # from hidden states to logits

# Up to this hidden size, the overhead of a oneDNN call exceeds the multiplication itself, so the
# blocks use plain float32 layers.
_MAX_UNPACKED_WIDTH = 256


@torch.no_grad()
def prepare_for_generation(network: Decoder) -> tuple[Decoder, OutputProjection]:
    """Return an equivalent decoder in evaluation mode, and its output projection.

    Both may hold copies of the weights, so call this again after further training.
    """
    weight, bias = network.output_parameters
    weight = center_output_weight(weight)
    if not supports_prepacking(weight):
        return network.eval(), partial(functional.linear, weight=weight, bias=bias)
    if isinstance(network, GPT):
        if network.config.width <= _MAX_UNPACKED_WIDTH:
            network = copy.deepcopy(network).float()
        else:
            network = _prepack_linear_layers(network)
    return network.eval(), PrepackedLinear(weight, bias)


def _prepack_linear_layers(network: GPT) -> GPT:
    """Return a copy of network with prepacked linear layers, which shares its other parameters."""
    shared_parameters = {id(parameter): parameter for parameter in network.parameters()}
    network = copy.deepcopy(network, memo=shared_parameters)
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, PrepackedLinear(module.weight, module.bias))
    return network
