"""A fast forward pass through the modules of transformers' BERT, RoBERTa and DistilBERT.

It uses the model's own parameters and gives the same outputs as transformers. It is faster because
it runs on a PackedBatch, with the CPU kernels of nn/cpu_kernels.py and nn/dropout.py.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from torch import Tensor, nn

from textlathe.nn.cpu_kernels import apply_linear
from textlathe.nn.dropout import apply_dropout
from textlathe.nn.encoders.packed_batch import PackedBatch
from textlathe.nn.pretrained import Model

# The attribute path of each module within a layer, by the name that get_layer_modules gives it.
_BERT_MODULE_PATHS: dict[str, str | None] = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_dropout": "attention.self.dropout",  # on the attention weights
    "out": "attention.output.dense",  # the attention's output projection
    "out_dropout": "attention.output.dropout",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",  # the MLP's first linear layer
    "activation": "intermediate.intermediate_act_fn",
    "down": "output.dense",  # the MLP's second linear layer
    "down_dropout": "output.dropout",
    "final_norm": "output.LayerNorm",
}
_MPNET_MODULE_PATHS = _BERT_MODULE_PATHS | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "attention_dropout": "attention.attn.dropout",
    "out": "attention.attn.o",
    "out_dropout": "attention.dropout",
    "attention_norm": "attention.LayerNorm",
}
_DISTILBERT_MODULE_PATHS: dict[str, str | None] = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attention_dropout": "attention.dropout",
    "out": "attention.out_lin",
    "out_dropout": None,  # DistilBERT has no dropout here
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "activation": "ffn.activation",
    "down": "ffn.lin2",
    "down_dropout": "ffn.dropout",
    "final_norm": "output_layer_norm",
}
_NO_DROPOUT = nn.Dropout(0.0)


class _Architecture(NamedTuple):
    """Where one of transformers' architectures keeps its modules."""

    layers_path: str
    module_paths: dict[str, str | None]
    head_paths: tuple[str, str]  # the two linear layers of its sequence classification head
    apply_head: Callable[[Model, Tensor], Any]  # [rows, 1, hidden_size] -> [rows, classes]


def _apply_bert_head(model: Model, cls_states: Tensor) -> Any:
    return model.classifier(model.dropout(model.bert.pooler(cls_states)))


def _apply_roberta_head(model: Model, cls_states: Tensor) -> Any:
    return model.classifier(cls_states)


def _apply_distilbert_head(model: Model, cls_states: Tensor) -> Any:
    return model.classifier(model.dropout(model.pre_classifier(cls_states[:, 0]).relu()))


_ROBERTA = _Architecture(
    layers_path="encoder.layer",
    module_paths=_BERT_MODULE_PATHS,
    head_paths=("classifier.dense", "classifier.out_proj"),
    apply_head=_apply_roberta_head,
)
# The keys are values of config.model_type.
_ARCHITECTURES = {
    "bert": _Architecture(
        layers_path="encoder.layer",
        module_paths=_BERT_MODULE_PATHS,
        head_paths=("bert.pooler.dense", "classifier"),
        apply_head=_apply_bert_head,
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": _ROBERTA._replace(module_paths=_MPNET_MODULE_PATHS),
    "distilbert": _Architecture(
        layers_path="transformer.layer",
        module_paths=_DISTILBERT_MODULE_PATHS,
        head_paths=("pre_classifier", "classifier"),
        apply_head=_apply_distilbert_head,
    ),
}


def has_module_mapping(model: Model) -> bool:
    """Return whether get_layer_modules and get_head_layers support model."""
    config = model.config
    return config.model_type in _ARCHITECTURES and not getattr(config, "is_decoder", False)


def supports_fast_forward(model: Model) -> bool:
    """Return whether compute_hidden_states supports model. It lacks MPNet's relative bias."""
    return has_module_mapping(model) and model.config.model_type != "mpnet"


def get_layer_modules(backbone: Model) -> list[dict[str, Any]]:
    """Return the modules of each layer, under the same keys for every architecture."""
    architecture = _ARCHITECTURES[backbone.config.model_type]
    return [
        {
            name: attrgetter(path)(layer) if path else _NO_DROPOUT
            for name, path in architecture.module_paths.items()
        }
        for layer in attrgetter(architecture.layers_path)(backbone)
    ]


def get_head_layers(model: Model) -> tuple[nn.Linear, nn.Linear]:
    """Return the hidden layer and the output layer of a sequence classifier's head."""
    hidden_path, output_path = _ARCHITECTURES[model.config.model_type].head_paths
    return model.get_submodule(hidden_path), model.get_submodule(output_path)


def compute_class_logits(model: Model, batch: PackedBatch) -> Tensor:
    """Return the logits [rows, classes] of a model for sequence classification."""
    cls_states = compute_hidden_states(model.base_model, batch, cls_only=True)
    logits: Tensor = _ARCHITECTURES[model.config.model_type].apply_head(model, cls_states[:, None])
    return logits


def compute_hidden_states(backbone: Model, batch: PackedBatch, cls_only: bool = False) -> Tensor:
    """Return the final hidden states [tokens, hidden_size].

    With cls_only, return only those of each row's first token, [rows, hidden_size]. That saves most
    of the last layer's work, because the other tokens then supply only keys and values.
    """
    layers = get_layer_modules(backbone)
    head_count = backbone.config.num_attention_heads
    hidden_states = _embed_tokens(backbone, batch)
    for layer in layers:
        query_states = hidden_states
        if cls_only and layer is layers[-1]:
            query_states = batch.select_cls_states(hidden_states)
        hidden_states = _apply_layer(layer, query_states, hidden_states, batch, head_count)
    return hidden_states


def _embed_tokens(backbone: Model, batch: PackedBatch) -> Tensor:
    modules = backbone.embeddings
    embeddings = modules.word_embeddings(batch.input_ids)  # [tokens, hidden_size]
    if backbone.config.model_type != "distilbert":
        max_type_id = modules.token_type_embeddings.num_embeddings - 1  # 0 for RoBERTa
        type_ids = batch.token_type_ids.clamp(max=max_type_id)
        embeddings = embeddings + modules.token_type_embeddings(type_ids)
    position_table = modules.position_embeddings
    position_ids = batch.position_ids
    if position_table.padding_idx is not None:  # RoBERTa counts from padding_idx + 1
        position_ids = position_ids + position_table.padding_idx + 1
    embeddings = (embeddings + position_table(position_ids)).to(position_table.weight.dtype)
    return apply_dropout(modules.LayerNorm(embeddings), modules.dropout)


def _apply_layer(
    layer: dict[str, Any],
    query_states: Tensor,
    hidden_states: Tensor,
    batch: PackedBatch,
    head_count: int,
) -> Tensor:
    """Return the outputs of one post-norm layer for query_states, which attend to hidden_states."""

    def project(name: str, inputs: Tensor) -> Tensor:
        return apply_linear(inputs, layer[name].weight, layer[name].bias)

    head_shape = (head_count, -1)  # [tokens, hidden_size] -> [tokens, heads, head_size]
    query = project("query", query_states).unflatten(1, head_shape)
    key = project("key", hidden_states).unflatten(1, head_shape)
    value = project("value", hidden_states).unflatten(1, head_shape)
    head_outputs = batch.compute_attention(query, key, value, layer["attention_dropout"])
    attention_output = apply_dropout(project("out", head_outputs.flatten(1)), layer["out_dropout"])
    mlp_input = layer["attention_norm"](query_states + attention_output)

    mlp_output = project("down", layer["activation"](project("up", mlp_input)))
    mlp_output = apply_dropout(mlp_output, layer["down_dropout"])
    outputs: Tensor = layer["final_norm"](mlp_input + mlp_output)
    return outputs
