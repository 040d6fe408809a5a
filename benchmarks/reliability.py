"""Measure multi-label and few-shot accuracy, label error detection, calibration and scaling.

    python benchmarks/reliability.py DATA_DIR [CASE ...]

docs/benchmarks.md describes the cases. few-rows needs `pip install setfit`.
"""

import json
from functools import partial
from time import perf_counter

import numpy as np
import pandas
from harness import (
    BENCHMARK_DIRECTORY,
    TEXTLATHE_COMMAND,
    build_parser,
    measure_process,
    measure_training,
    print_measurements,
    run_cases,
)

from textlathe import load

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MIN_ACCURACY = 0.95  # the target of selective prediction
QUICK_ROW_COUNT = 1500
QUICK_BUDGET_SECONDS = 30


def read_split(args, dataset_name, split):
    table = pandas.read_parquet(args.data_directory / dataset_name / f"{split}.parquet")
    return table.sample(min(len(table), QUICK_ROW_COUNT), random_state=0) if args.quick else table


def train_model(args, table, model_directory, *, budget_seconds=None, flags=()):
    """Write table to model_directory.parquet, train on that file, and return the cost."""
    train_path = model_directory.with_suffix(".parquet")
    table.to_parquet(train_path)
    arguments = ["train", train_path]
    if budget_seconds:
        if args.quick:
            budget_seconds = min(budget_seconds, QUICK_BUDGET_SECONDS)
        arguments += ["--time", f"{budget_seconds}s"]
    _, cost = measure_training([*arguments, *flags], model_directory)
    return cost


def measure_multi_label_f1(args, directory):
    validation_path = directory / "validation.parquet"
    read_split(args, "goemotions", "validation").to_parquet(validation_path)
    train = read_split(args, "goemotions", "train")
    test = read_split(args, "goemotions", "test")
    model_directory = directory / "model"
    cost = train_model(
        args, train, model_directory, budget_seconds=900, flags=["--validation", validation_path]
    )
    metrics = load(model_directory).evaluate(test["text"], test["labels"])
    f1_scores = {key: metrics[key] for key in ("macro_f1", "micro_f1")}
    return [{"system": "--time 15m", **f1_scores, **cost}]


def compare_few_shot_accuracy(args, directory):
    """Train textlathe and SetFit on 10 rows of each class, with the same encoder."""
    table = pandas.read_parquet(args.data_directory / "banking77" / "train.parquet")
    train = table.groupby("label").sample(10, random_state=0)
    test = read_split(args, "banking77", "test")
    model_directory = directory / "model"
    cost = train_model(args, train, model_directory, budget_seconds=60, flags=["--encoder", MINILM])
    accuracy = load(model_directory).evaluate(test["text"], test["label"])["accuracy"]
    records = [{"system": "textlathe", "accuracy": accuracy, **cost}]
    if not args.quick:
        train_path = model_directory.with_suffix(".parquet")
        test_path = directory / "test.parquet"
        test.to_parquet(test_path)
        command = [BENCHMARK_DIRECTORY / "classification_baselines.py", "setfit", train_path]
        # SetFit ignores the validation file, but without one the script would hold out rows.
        command += ["--test", test_path, "--validation", train_path]
        records.append({"system": "SetFit", **measure_process(command).output})
    return records


def measure_label_error_detection(args, directory):
    """Flip 5% of the labels, and return the precision of the top-ranked 5% of the rows."""
    table = read_split(args, "banking77", "train")
    rng = np.random.default_rng(0)
    label_indices, labels = pandas.factorize(table["label"])
    flipped_count = len(table) // 20
    flipped_indices = rng.choice(len(table), flipped_count, replace=False)
    offsets = rng.integers(1, len(labels), flipped_count)
    label_indices[flipped_indices] = (label_indices[flipped_indices] + offsets) % len(labels)

    model_directory = directory / "model"
    noisy_table = table.assign(label=labels[label_indices])
    cost = train_model(args, noisy_table, model_directory, budget_seconds=120)
    label_errors = json.loads((model_directory / "label-errors.json").read_text(encoding="utf-8"))
    top_indices = [row_index for row_index, *_ in label_errors["suspects"][:flipped_count]]
    precision = np.isin(top_indices, flipped_indices).sum() / flipped_count
    return [{"system": "--time 2m", "flips_in_top": precision, **cost}]


def evaluate_selective_prediction(classifier, table):
    """Return the calibration, and the coverage and its accuracy at MIN_ACCURACY."""
    probabilities = classifier.predict_proba(table["text"])
    metrics = classifier.classifier_.task.compute_metrics(probabilities, list(table["label"]))
    confidence = probabilities.max(axis=1)
    is_correct = classifier.classes_[probabilities.argmax(axis=1)] == table["label"].to_numpy()
    threshold = classifier.classifier_.risk_coverage.find_threshold(MIN_ACCURACY)
    is_covered = confidence >= (threshold.confidence if threshold else np.inf)

    # The oracle chooses its threshold with the true labels.
    row_count = len(table)
    top_k_accuracy = is_correct[np.argsort(-confidence)].cumsum() / np.arange(1, row_count + 1)
    oracle_count = np.flatnonzero(top_k_accuracy >= MIN_ACCURACY).max(initial=-1) + 1
    return {
        "accuracy": metrics["accuracy"],
        "calibration_error": metrics["calibration_error"],
        "answered": is_covered.mean(),
        "accuracy_answered": is_correct[is_covered].sum() / max(is_covered.sum(), 1),
        "most_answerable": oracle_count / row_count,
    }


def measure_calibration(dataset_name, args, directory, *, budget_seconds):
    """Train on 80% of the training file, and evaluate on the other 20% and on the test file."""
    table = read_split(args, dataset_name, "train").sample(frac=1, random_state=0)
    holdout_count = len(table) // 5
    train_model(args, table[holdout_count:], directory / "model", budget_seconds=budget_seconds)
    classifier = load(directory / "model")
    splits = {
        "random split": table[:holdout_count],
        "test file": read_split(args, dataset_name, "test"),
    }
    return [
        {"system": name, **evaluate_selective_prediction(classifier, split)}
        for name, split in splits.items()
    ]


def synthesize_table(args, row_count):
    """Return rows that each join two BANKING77 texts of one label, so that few are duplicates."""
    table = read_split(args, "banking77", "train").sort_values("label")
    texts = table["text"].to_numpy(object)
    labels = table["label"].to_numpy(object)
    rng = np.random.default_rng(0)
    first_indices = rng.integers(len(table), size=row_count)
    label_starts = np.searchsorted(labels, labels, side="left")
    label_ends = np.searchsorted(labels, labels, side="right")
    second_indices = rng.integers(label_starts[first_indices], label_ends[first_indices])
    joined_texts = texts[first_indices] + " " + texts[second_indices]
    return pandas.DataFrame({"text": joined_texts, "label": labels[first_indices]})


def measure_ngram_scaling(args, directory):
    """Train the n-gram member on two row counts that differ by a factor of 10."""
    recipe_path = directory / "recipe.toml"
    recipe_path.write_text('[[members]]\nkind = "ngram"\n', encoding="utf-8")
    base_row_count = 2000 if args.quick else 10_000
    records = []
    for row_count in (base_row_count, 10 * base_row_count):
        table = synthesize_table(args, row_count)
        cost = train_model(args, table, directory / str(row_count), flags=["--recipe", recipe_path])
        records.append({"system": f"{row_count:,} rows", **cost})
    return records


def measure_million_rows(args, directory):
    """Measure the time and memory of training and prediction on a million rows."""
    table = synthesize_table(args, 20_000 if args.quick else 1_000_000)
    cost = train_model(args, table, directory / "model", budget_seconds=600)
    records = [{"system": "train --time 10m", **cost}]

    # Prediction uses an n-gram model. Encoders would take hours, in the memory of one batch.
    ngram_directory = directory / "ngram"
    train_model(args, table[:10_000], ngram_directory, flags=["--model", "ngram"])
    input_path = directory / "input.csv"
    command = [*TEXTLATHE_COMMAND, "predict", ngram_directory, input_path]
    command += ["--out", directory / "predictions.csv"]
    for row_count in (len(table) // 10, len(table)):
        table[:row_count].to_csv(input_path, index=False)
        start_time = perf_counter()
        gigabytes = measure_process(command).peak_gigabytes
        seconds = perf_counter() - start_time
        records.append(
            {"system": f"predict, {row_count:,} rows", "seconds": seconds, "gigabytes": gigabytes}
        )
    return records


CASES = {
    "goemotions": measure_multi_label_f1,
    "few-rows": compare_few_shot_accuracy,
    "flipped-labels": measure_label_error_detection,
    "trust-banking77": partial(measure_calibration, "banking77", budget_seconds=120),
    "trust-20newsgroups": partial(measure_calibration, "20newsgroups", budget_seconds=300),
    "tenfold": measure_ngram_scaling,
    "million-rows": measure_million_rows,
}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_measurements)
