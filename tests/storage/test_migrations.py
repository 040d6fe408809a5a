"""Formats 1 to 4 are converted to format 5 by pure functions on JSON data."""

from copy import deepcopy

import pytest

from textlathe.storage import migrations
from textlathe.storage.manifest import parse_manifest

COLUMNS = {"text": ["text"], "pair": None, "label": ["label"]}
LINEAR_STACK = {"weights": [1.0], "bias": [0.0, 0.1, 0.2]}
CLASSIFIER = {
    "format_version": 1,
    "kind": "classifier",
    "labels": ["a", "b", "c"],
    "columns": COLUMNS,
    "members": {"ngram": "ngram"},
    "stack": LINEAR_STACK,
}


def migrate_classifier(label_counts=None, **changes):
    """Migrate CLASSIFIER with changes, checking that the input stays unchanged."""
    manifest = CLASSIFIER | changes
    original = deepcopy(manifest)
    migrated = migrations.migrate_manifest(manifest, {}, label_counts)
    assert manifest == original
    return parse_manifest(migrated)


def test_format_1_classifier_gets_explicit_types():
    assert migrate_classifier() == {
        "format_version": 5,
        "type": "classifier",
        "is_exported": False,
        "task": {"type": "multiclass", "labels": ["a", "b", "c"]},
        "columns": COLUMNS,
        "members": [{"name": "ngram", "type": "ngram", "network": None}],
        "stacker": {"type": "linear", **LINEAR_STACK},
        "cascade": [],
        "risk_coverage": [],
        "files": {},
    }


def test_language_model_gets_task_and_network():
    manifest = {"format_version": 1, "kind": "language_model", "members": {"gpt": "decoder"}}
    migrated = parse_manifest(migrations.migrate_manifest(manifest, {"gpt": {"type": "decoder"}}))
    assert migrated["task"] == {"type": "causal_lm"}
    assert migrated["members"] == [
        {"name": "gpt", "type": "decoder", "network": {"type": "decoder"}}
    ]


def test_thresholds_imply_multi_label_task():
    task = migrate_classifier(labels=["a", "b"], thresholds=[0.5, 0.25])["task"]
    assert task == {"type": "multi_label", "labels": ["a", "b"], "thresholds": [0.5, 0.25]}


@pytest.mark.parametrize(
    ("stack", "centers_logits"), [({"layers": 3}, True), ({"layers": 3, "centred": False}, False)]
)
def test_layers_imply_mlp_stacker(stack, centers_logits):
    stacker = migrate_classifier(stack=stack)["stacker"]
    assert stacker == {"type": "mlp", "layer_count": 3, "centers_logits": centers_logits}


def test_cascade_implies_export_even_without_stages():
    assert migrate_classifier(cascade=[])["is_exported"]
    migrated = migrate_classifier(cascade=[{"members": ["ngram"], "bar": 9.5, **LINEAR_STACK}])
    assert migrated["cascade"] == [
        {"members": ["ngram"], "stacker": {"type": "linear", **LINEAR_STACK}, "exit_threshold": 9.5}
    ]


def test_threshold_triples_get_named_fields():
    assert migrate_classifier(abstention=[[0.8, 0.4, 0.95]])["risk_coverage"] == [
        {"threshold": 0.8, "coverage": 0.4, "accuracy_lower_bound": 0.95}
    ]


@pytest.mark.parametrize(
    ("label_counts", "expected"), [([1, 9], "a"), ([9, 1], "b"), ([5, 5], "b"), (None, "b")]
)
def test_missing_positive_label_is_the_rarer_or_else_the_second(label_counts, expected):
    assert migrate_classifier(label_counts, labels=["a", "b"])["task"]["positive_label"] == expected


def test_saved_positive_label_is_kept():
    task = migrate_classifier([9, 1], labels=[0, 1], positive_label=0)["task"]
    assert task["positive_label"] == 0


def test_label_counts_are_matched_by_normalized_name():
    results = {"data": {"labels": {"caf\u00e9": 9, "7": 1}}}
    assert migrations.get_label_counts(results, [7, "cafe\u0301"]) == [1, 9]


def test_only_built_in_neural_members_have_networks():
    members = {"a": "ngram", "b": "probe", "c": "rule", "d": "network"}
    assert migrations.list_network_members({"members": members}) == ["b", "d"]


@pytest.mark.parametrize(
    ("file_names", "architectures", "expected"),
    [
        (["network.onnx"], [], "onnx"),
        (["decoder.json", "config.json"], ["LlamaForCausalLM"], "decoder"),
        (["bilstm.json"], [], "bilstm"),
        (["config.json"], ["BertForSequenceClassification"], "transformers_classifier"),
        (["config.json"], ["BertModel"], "mean_pooling_encoder"),
    ],
)
def test_network_type_is_inferred_from_files(file_names, architectures, expected):
    assert migrations.infer_network(file_names, architectures) == {"type": expected}


@pytest.mark.parametrize(
    ("config", "file_name", "decoder_type", "tokenizer_type"),
    [
        ({"gpt": {}}, "tokenizer.json", "gpt", "tokenizers"),
        ({"window_model": {}}, "vocabulary.jsonl", "window_model", "greedy"),
        ({}, "tokenizer.json", "transformers", "tokenizers"),
        ({"type": "gpt", "tokenizer": "tokenizers"}, "vocabulary.jsonl", "gpt", "tokenizers"),
    ],
)
def test_decoder_config_gets_types_unless_it_has_them(
    config, file_name, decoder_type, tokenizer_type
):
    migrated = migrations.migrate_decoder_config(config, [file_name])
    assert migrated == config | {"type": decoder_type, "tokenizer": tokenizer_type}


@pytest.mark.parametrize(
    ("config", "expected"), [({}, "mean"), ({"normed": "embeddings"}, "embeddings")]
)
def test_bilstm_config_defaults_to_norm_after_pooling(config, expected):
    assert migrations.migrate_bilstm_config(config) == {"normed": expected}


@pytest.mark.parametrize(
    ("changes", "positive_label", "binary_f1"),
    [({}, "a", 0.25), ({"confusion": None}, None, 0.75), ({"positive_label": "b"}, "b", 0.75)],
    ids=["binary", "multi-label", "current"],
)
def test_results_get_f1_of_the_rarer_label(changes, positive_label, binary_f1):
    per_class = [{"label": "a", "f1": 0.25}, {"label": "b", "f1": 0.75}]
    evaluation = {"per_class": per_class, "confusion": [], "binary_f1": 0.75} | changes
    results = {"data": {"labels": {"b": 9, "a": 1}}, "evaluations": {"test": evaluation}}
    original = deepcopy(results)
    migrated = migrations.migrate_classifier_results(results)["evaluations"]["test"]
    assert (migrated["positive_label"], migrated["binary_f1"]) == (positive_label, binary_f1)
    assert results == original
