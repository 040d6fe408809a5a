"""Convert the contents of formats 1 to 4 to format 5. No other module infers a saved type.

Those formats had no "type" keys, and implied a type by the keys and files that were present:

    1  a multiclass classifier or a language model
    2  adds multi-label classifiers ("thresholds")
    3  adds exports ("cascade", network.onnx)
    4  adds sparse n-gram weights

The functions are pure, and take and return plain JSON data; storage/legacy_reader.py reads their
inputs. File names and keys are literals, because those formats do not change with the code.
"""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

from textlathe.storage.manifest import NetworkRecord

type JsonObject = Mapping[str, Any]


def migrate_manifest(
    manifest: JsonObject,
    networks: Mapping[str, NetworkRecord],
    label_counts: Sequence[int] | None = None,
) -> dict[str, Any]:
    """Return a manifest of format 1 to 4 in format 5, without checksums.

    Args:
        manifest: The content of the old model.json.
        networks: The result of infer_network for each of list_network_members.
        label_counts: The row count of each label, if lacks_positive_label and they are known.
    """
    migrated = {
        "format_version": 5,
        "type": manifest["kind"],
        "is_exported": "cascade" in manifest,
        "members": [
            {"name": name, "type": member_type, "network": networks.get(name)}
            for name, member_type in manifest["members"].items()
        ],
        "files": {},
    }
    if manifest["kind"] == "language_model":
        return migrated | {"task": {"type": "causal_lm"}}
    return migrated | {
        "task": _migrate_task(manifest, label_counts),
        "columns": manifest["columns"],
        "stacker": _migrate_stacker(manifest["stack"]),
        "cascade": [
            {
                "members": stage["members"],
                "stacker": _migrate_stacker(stage),
                "exit_threshold": stage["bar"],
            }
            for stage in manifest.get("cascade", [])
        ],
        "risk_coverage": [
            {"threshold": threshold, "coverage": coverage, "accuracy_lower_bound": bound}
            for threshold, coverage, bound in manifest.get("abstention", [])
        ],
    }


def _migrate_task(manifest: JsonObject, label_counts: Sequence[int] | None) -> dict[str, Any]:
    labels = manifest["labels"]
    if "thresholds" in manifest:
        return {"type": "multi_label", "labels": labels, "thresholds": manifest["thresholds"]}
    task = {"type": "multiclass", "labels": labels}
    if lacks_positive_label(manifest):
        task["positive_label"] = labels[_choose_positive_index(label_counts)]
    elif "positive_label" in manifest:
        task["positive_label"] = manifest["positive_label"]
    return task


def _migrate_stacker(stack: JsonObject) -> dict[str, Any]:
    if "layers" not in stack:
        return {"type": "linear", "weights": stack["weights"], "bias": stack["bias"]}
    # Before "centred" was saved, there were only multiclass models, which center their logits.
    centers_logits = stack.get("centred", True)
    return {"type": "mlp", "layer_count": stack["layers"], "centers_logits": centers_logits}


# Networks


def list_network_members(manifest: JsonObject) -> list[str]:
    """Return the names of the members of an old manifest that have a network."""
    members = manifest["members"]
    return [name for name in members if members[name] in ("probe", "network", "decoder")]


def infer_network(file_names: Collection[str], architectures: Sequence[str]) -> NetworkRecord:
    """Return the record of a network from its files and the "architectures" of its config.json."""
    if "network.onnx" in file_names:
        return {"type": "onnx"}
    if "decoder.json" in file_names:
        return {"type": "decoder"}
    if "bilstm.json" in file_names:
        return {"type": "bilstm"}
    if any(name.endswith("ForSequenceClassification") for name in architectures):
        return {"type": "transformers_classifier"}
    return {"type": "mean_pooling_encoder"}


def migrate_decoder_config(config: JsonObject, file_names: Collection[str]) -> dict[str, Any]:
    """Return a decoder.json of any format with its "type" and "tokenizer" keys."""
    if "type" in config:
        return dict(config)
    decoder_type = next((key for key in ("gpt", "window_model") if key in config), "transformers")
    tokenizer_type = "greedy" if "vocabulary.jsonl" in file_names else "tokenizers"
    return {"type": decoder_type, "tokenizer": tokenizer_type, **config}


def migrate_bilstm_config(config: JsonObject) -> dict[str, Any]:
    """Return a bilstm.json of any format with "normed". At first the norm followed the pooling."""
    return {"normed": "mean", **config}


# The positive label, which the first binary classifiers did not save


def lacks_positive_label(manifest: JsonObject) -> bool:
    """Return whether an old manifest describes a binary classifier without a positive label."""
    is_binary = len(manifest.get("labels", [])) == 2 and "thresholds" not in manifest
    return is_binary and "positive_label" not in manifest


def get_label_counts(results: JsonObject, labels: Sequence[object]) -> list[int]:
    """Return the training row count of each of labels from the content of metrics.json."""
    counts_by_name = results["data"]["labels"]
    return [counts_by_name[unicodedata.normalize("NFC", str(label))] for label in labels]


def _choose_positive_index(label_counts: Sequence[int] | None) -> int:
    """Return the index of the rarer of two labels, or 1 if the counts are equal or unknown."""
    return 0 if label_counts is not None and label_counts[0] < label_counts[1] else 1


def migrate_classifier_results[Results: JsonObject](results: Results) -> Results:
    """Return a copy of a classifier's metrics.json in which each evaluation has "positive_label".

    Without that key, "binary_f1" was the F1 of the second label, and becomes that of the rarer
    one. Saving copies metrics.json, so a directory of format 5 can hold such results too.
    """
    migrated = deepcopy(results)
    for evaluation in migrated["evaluations"].values():
        _add_precision_recall_keys(evaluation)
        if "positive_label" in evaluation:
            continue
        evaluation["positive_label"] = None
        is_multi_label = evaluation["confusion"] is None
        if len(results["data"]["labels"]) == 2 and not is_multi_label:
            classes = evaluation["per_class"][:2]  # Labels that the model lacks come after these.
            label_counts = get_label_counts(results, [entry["label"] for entry in classes])
            positive_class = classes[_choose_positive_index(label_counts)]
            evaluation["positive_label"] = positive_class["label"]
            evaluation["binary_f1"] = positive_class["f1"]
    return migrated


def _add_precision_recall_keys(evaluation: dict[str, Any]) -> None:
    """Set the metrics that earlier releases did not compute to None."""
    for key in ("binary_precision", "binary_recall", "average_precision", "precision_recall_curve"):
        evaluation.setdefault(key, None)
    for class_metrics in evaluation["per_class"]:
        class_metrics.setdefault("average_precision", None)
