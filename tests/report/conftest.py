import numpy as np
import pytest

from textlathe.tasks.multiclass import MulticlassTask


@pytest.fixture(scope="session")
def make_metrics():
    """Return a function that computes metrics from (true index, predicted index, row count)."""

    def make_metrics(labels, confusion_counts):
        true_indices, predicted_indices, row_counts = np.array(confusion_counts).T
        probabilities = np.eye(len(labels))[predicted_indices.repeat(row_counts)]
        targets = [labels[index] for index in true_indices.repeat(row_counts)]
        task = MulticlassTask(tuple(labels), positive_index=1 if len(labels) == 2 else None)
        return task.compute_metrics(probabilities, targets)

    return make_metrics


def build_member(name, accuracy, **overrides):
    metrics = {"accuracy": accuracy, "macro_f1": accuracy - 0.1}
    return {
        "name": name,
        "kind": "ngram",
        "encoder": None,
        "rows": 1200,
        "seconds": 61.0,
        "kept": True,
        "weight": 1.0,
        "max_tokens": None,
        "truncated": None,
        "curve": None,
        "scores": {"held_out": metrics, "validation": metrics, "test": metrics},
        "stack_so_far": {"seconds": 75.0, **metrics},
        **overrides,
    }


@pytest.fixture(scope="session")
def make_member():
    return build_member


@pytest.fixture
def make_evaluation(make_metrics):
    def make_evaluation(labels, confusion_counts, text="where is my parcel?"):
        example = {"place": "line 7", "label": labels[0], "confidence": 0.97}
        error_example = example | {"prediction": labels[1], "text": text, "pair": None}
        correct_example = example | {"prediction": labels[0], "text": "", "pair": "second text"}
        has_errors = any(true != predicted for true, predicted, _ in confusion_counts)
        return make_metrics(labels, confusion_counts) | {
            "abstention": [{"asked": 0.9, "threshold": 0.6, "answered": 0.7, "accuracy": 0.93}],
            "mistakes": [error_example] if has_errors else [],
            "correct": [correct_example],
        }

    return make_evaluation


@pytest.fixture
def make_results(make_evaluation):
    def make_results(labels=("billing", "delivery"), **overrides):
        curves = {
            "train": [{"step": 10, "loss": 0.7, "accuracy": 0.5}, {"step": 20, "loss": None}],
            "held_out": [{"step": 20, "loss": 0.5, "accuracy": 0.6, "macro_f1": 0.5}],
            "best_step": 20,
        }
        dropped_member = build_member(
            "tuned", 0.6, kind="encoder", kept=False, max_tokens=256, truncated=0.23, curve=curves
        )
        del dropped_member["scores"]["test"]
        test_counts = [(0, 0, 50), (0, 1, 10), (1, 0, 10), (1, 1, 30)]
        return {
            "title": "tickets.csv",
            "created": "2027-01-04T10:00:00+00:00",
            "seconds": 281.2,
            "budget_seconds": 300.0,
            "device": "2 threads",
            "versions": {"textlathe": "0.1.0"},
            "metric": "accuracy",
            "label_errors": {"checked": 1200, "doubted": 0, "examples": []},
            "notes": ["The hub could not be reached."],
            "data": {
                "rows": 1200,
                "unlabelled": 7,
                "empty": 3,
                "multilingual": False,
                "labels": dict.fromkeys(labels, 600),
                "columns": {"text": ["subject", "body"], "pair": None, "label": ["label"]},
                "lengths": {
                    "unit": "characters",
                    "edges": [0, 8, 64],
                    "counts": [200, 1000],
                    "median": 31,
                    "p95": 60,
                },
            },
            "evaluations": {
                "held_out": make_evaluation(labels, [(0, 0, 9), (1, 0, 1), (1, 1, 10)]),
                "test": make_evaluation(labels, test_counts, text=labels[0]),
            },
            "members": [build_member("counts", 0.75), dropped_member],
            **overrides,
        }

    return make_results


@pytest.fixture
def make_next_steps():
    """Return a function that builds one step of each kind, about two labels."""

    def make_next_steps(first_label, second_label):
        gain = {
            "members": ["counts"],
            "metric": "accuracy",
            "rows": 600,
            "reduced_train_rows": 480,
            "full_train_rows": 960,
            "reduced_score": 0.74,
            "full_score": 0.8,
            "interval": [0.03, 0.09],
        }
        pair = {"labels": [first_label, second_label], "rows": 200, "swapped_rows": 50}
        return [
            {
                "kind": "split_column",
                "group_column": "customer id",
                "group_count": 40,
                "date_column": "created",
            },
            {"kind": "check_data", "roc_auc": 0.51, "rows": 1200},
            {"kind": "few_rows", "rows": 20, "interval": [0.5, 0.9]},
            {
                "kind": "min_recall",
                "label": first_label,
                "recall": 0.4,
                "precision": 0.8,
                "min_recall": 0.9,
                "threshold_precision": 0.3,
            },
            {"kind": "merge_classes", "pairs": [pair] * 6},
            {
                "kind": "add_class_rows",
                "classes": [
                    {"label": first_label, "train_rows": 12, "recall": 0.25},
                    {"label": second_label, "train_rows": 2, "recall": None},
                ],
                "overall_recall": 0.8,
                "mean_class_rows": 130,
            },
            {"kind": "check_labels", "rows": 14, "max_label_probability": 0.05},
            {"kind": "more_rows", "gain": gain},
            {
                "kind": "more_time",
                "limit": "rows",
                "member": "tuned",
                "rows": 300,
                "last_gain": None,
                "minutes": 20,
            },
        ]

    return make_next_steps
