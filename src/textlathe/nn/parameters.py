"""Parameter counts by component, for metrics.json and the report."""

import re
from collections import Counter

from torch import nn

# The patterns match the parameter names of textlathe's networks and of transformers' models. The
# first match applies. The labels are keys in metrics.json.
_COMPONENT_PATTERNS = {
    "Class head": r"\b(head|hidden|pooler|(pre_)?classifier)\.",
    "Norms": r"(?i)norm|\bln_",
    "LSTM": r"\.(for|back)wards\.",
    "Attention": r"attn|attention",
    "Feed-forward": r"\b(up|down|mlp|fc\d|ffn|intermediate|output|stem|f|g|blocks\.\d+\.\d+)\.",
    "Positions": r"places|position|wpe|token_type",
    "Token embeddings": r"word|embed|wte|lm_head",
}


def count_parameters_by_component(network: nn.Module) -> dict[str, int]:
    """Return the parameter count of each component of network, in descending order."""
    counts: Counter[str] = Counter()
    for name, parameter in network.named_parameters():
        counts[_find_component(name)] += parameter.numel()
    return dict(counts.most_common())


def _find_component(parameter_name: str) -> str:
    for component, pattern in _COMPONENT_PATTERNS.items():
        if re.search(pattern, parameter_name):
            return component
    return "Other"
