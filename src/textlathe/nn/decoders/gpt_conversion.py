"""Conversion between textlathe's GPT and transformers' Phi, GPT-2 and GPT-1 (openai-gpt).

A GPT exports as any of the three. Only GPT-2 and GPT-1 checkpoints are imported.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from textlathe.errors import InputError
from textlathe.nn.decoders.attention import ROTARY_BASE
from textlathe.nn.decoders.gpt import GPT, GPTConfig

# The GPTConfig values that each of transformers' model types requires.
_REQUIRED_SETTINGS: dict[str, dict[str, object]] = {
    "phi": {"positions": "rotary", "norm": "parallel", "final_norm": True, "output_bias": True},
    "gpt2": {
        "positions": "learned",
        "query_key_norm": False,
        "output_bias": False,
        "norm": "pre",
        "final_norm": True,
    },
    "openai-gpt": {
        "positions": "learned",
        "query_key_norm": False,
        "output_bias": False,
        "norm": "post",
        "final_norm": False,
        "scale_embeddings": False,
        "activation": "gelu_tanh",
    },
}
_DEFAULT_MLP_RATIO = 4  # feed_forward / width; fixed in openai-gpt
_LAYER_NORM_EPSILON = 1e-5  # torch's default, which GPT uses

# Each table maps textlathe's names to those of transformers. "OpenAI" is GPT-1 and GPT-2.
_ACTIVATION_NAMES = {"gelu": "gelu", "gelu_tanh": "gelu_new"}
_OPENAI_TOP_LEVEL_KEYS = {
    "gpt2": {
        "words": "wte.weight",
        "places": "wpe.weight",
        "norm.weight": "ln_f.weight",
        "norm.bias": "ln_f.bias",
    },
    "openai-gpt": {"words": "tokens_embed.weight", "places": "positions_embed.weight"},
}
_OPENAI_BLOCK_MODULES = {
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
    "first_norm": "ln_1",
    "second_norm": "ln_2",
}
_PHI_BLOCK_MODULES = {
    "attention.out": "self_attn.dense",
    "attention.query_norm": "self_attn.q_layernorm",
    "attention.key_norm": "self_attn.k_layernorm",
    "up": "mlp.fc1",
    "down": "mlp.fc2",
    "first_norm": "input_layernorm",
}


def to_transformers(network: GPT) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the config and the float32 state dict of a transformers model with equal logits.

    Raises:
        InputError: No model type of transformers has the network's architecture.
    """
    config = network.config
    model_type = _find_model_type(config)
    weights = {key: weight.float().cpu() for key, weight in network.state_dict().items()}
    # None of these model types scales its input embeddings. Scaling the tied table instead, and
    # dividing the final norm by the same factor, leaves the logits unchanged.
    weights["words"] = weights["words"] * config.embedding_scale
    if config.final_norm:
        for key in ("norm.weight", "norm.bias"):
            weights[key] = weights[key] / config.embedding_scale
    transformers_config: dict[str, Any] = {
        "model_type": model_type,
        "vocab_size": len(network.words),
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "max_position_embeddings": config.context,
        "tie_word_embeddings": True,
    }
    if model_type == "phi":
        transformers_config |= {
            "intermediate_size": config.feed_forward,
            "hidden_act": _ACTIVATION_NAMES[config.activation],
            "qk_layernorm": config.query_key_norm,
            "rope_parameters": {"rope_theta": ROTARY_BASE, "partial_rotary_factor": 0.5},
        }
        return transformers_config, _convert_weights_to_phi(weights)
    if model_type == "gpt2":
        transformers_config |= {
            "n_inner": config.feed_forward,
            "activation_function": _ACTIVATION_NAMES[config.activation],
        }
    state_dict = {
        _get_openai_key(key, model_type): _transpose_conv1d_weight(key, weight)
        for key, weight in weights.items()
    }
    return transformers_config, state_dict | {"lm_head.weight": weights["words"]}


def from_transformers(config: Any, state_dict: Mapping[str, Tensor]) -> GPT | None:
    """Return a GPT that computes exactly what a transformers model does, or None if none can."""
    model_type = config.model_type
    if model_type == "gpt2":
        if not config.scale_attn_weights or config.scale_attn_by_inverse_layer_idx:
            return None
        activations = {value: key for key, value in _ACTIVATION_NAMES.items()}
        activation = activations.get(config.activation_function)
    elif model_type == "openai-gpt":
        activation = "gelu_tanh" if config.afn == "gelu" else None
    else:
        return None
    if (
        activation is None
        or not config.tie_word_embeddings
        or config.layer_norm_epsilon != _LAYER_NORM_EPSILON
        or config.n_embd % (4 * config.n_head)  # GPTConfig would reject this head size
    ):
        return None
    settings = {
        "layers": config.n_layer,
        "width": config.n_embd,
        "heads": config.n_head,
        "feed_forward": getattr(config, "n_inner", None) or _DEFAULT_MLP_RATIO * config.n_embd,
        "context": config.n_positions,
        "activation": activation,
        "start": "normal",
    }

    def get_weight(key: str) -> Tensor:
        return _transpose_conv1d_weight(key, state_dict[_get_openai_key(key, model_type)])

    gpt_config = GPTConfig.parse(settings | _REQUIRED_SETTINGS[model_type])
    return GPT.from_weights(gpt_config, config.vocab_size, get_weight)


def _find_model_type(config: GPTConfig) -> str:
    """Return the model type that fits config, or raise InputError naming the nearest one."""
    conflicting_keys = {
        model_type: [key for key, value in settings.items() if getattr(config, key) != value]
        for model_type, settings in _REQUIRED_SETTINGS.items()
    }
    if config.feed_forward != _DEFAULT_MLP_RATIO * config.width:
        conflicting_keys["openai-gpt"].append("feed_forward")
    nearest_type = min(conflicting_keys, key=lambda model_type: len(conflicting_keys[model_type]))
    if conflicts := conflicting_keys[nearest_type]:
        settings = ", ".join(f"model.{key}={getattr(config, key)}" for key in conflicts)
        raise InputError(
            f"transformers has no class for this model: the nearest, {nearest_type}, does not "
            f"support {settings}."
        )
    return nearest_type


def _get_openai_key(key: str, model_type: str) -> str:
    if not key.startswith("blocks."):
        return f"transformer.{_OPENAI_TOP_LEVEL_KEYS[model_type][key]}"
    layer_index, module, parameter = _split_block_key(key)
    return f"transformer.h.{layer_index}.{_OPENAI_BLOCK_MODULES[module]}.{parameter}"


def _transpose_conv1d_weight(key: str, weight: Tensor) -> Tensor:
    """Convert between nn.Linear and the Conv1D of GPT-1 and GPT-2. A vector is unchanged."""
    return weight.t().contiguous() if key.startswith("blocks.") else weight


def _convert_weights_to_phi(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state_dict = {
        "model.embed_tokens.weight": weights["words"],
        "model.final_layernorm.weight": weights["norm.weight"],
        "model.final_layernorm.bias": weights["norm.bias"],
        "lm_head.weight": weights["words"],
        "lm_head.bias": weights["word_bias"],
    }
    for key, weight in weights.items():
        if not key.startswith("blocks."):
            continue
        layer_index, module, parameter = _split_block_key(key)
        prefix = f"model.layers.{layer_index}"
        if module == "attention.qkv":
            for name, projection in zip("qkv", weight.chunk(3), strict=True):
                state_dict[f"{prefix}.self_attn.{name}_proj.{parameter}"] = projection
        else:
            state_dict[f"{prefix}.{_PHI_BLOCK_MODULES[module]}.{parameter}"] = weight
        if module == "down":  # Phi has a bias here, which a parallel Block omits
            state_dict[f"{prefix}.mlp.fc2.bias"] = weight.new_zeros(len(weight))
    return state_dict


def _split_block_key(key: str) -> tuple[str, str, str]:
    """Split "blocks.0.attention.out.bias" into "0", "attention.out" and "bias"."""
    _, layer_index, path = key.split(".", maxsplit=2)
    module, _, parameter = path.rpartition(".")
    return layer_index, module, parameter
