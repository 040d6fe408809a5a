"""Measure whether --min-recall and --min-precision hold on new rows when a label is rare.

    python benchmarks/rare_classes.py DATA_DIR rare-class --files TRAIN_FILE TEST_FILE
    python benchmarks/rare_classes.py DATA_DIR rare-resampled

rare-class trains with default flags on a binary file, and evaluates the test file with the default
decision, at each target, and at --min-recall in the ONNX export. Its oracle is the best precision
of any threshold that reaches the recall on the test rows themselves.

rare-resampled reads only training files, in which it makes some labels the positive one. Each trial
draws 2,500 rows with 2% positives, trains the n-gram member, and scores up to 5,000 of the other
rows, with precision reweighted to 2% positives. A target should be met in about 90% of the trials
that do not refuse it.
"""

from typing import NamedTuple

import numpy as np
import pandas
from harness import (
    TEXTLATHE_COMMAND,
    build_parser,
    measure_process,
    measure_training,
    print_measurements,
    run_cases,
)

from textlathe import InputError, TextClassifier

MIN_RECALL = 0.9
POSITIVE_FRACTION = 0.02
TRAIN_ROW_COUNT = 2500
TEST_POSITIVE_COUNT = 1000
TEST_NEGATIVE_COUNT = 4000
TRIAL_COUNT = 25  # for each problem
QUICK_TRIAL_COUNT = 5
RESAMPLED_TARGETS = (("recall", 0.9), ("recall", 0.8), ("precision", 0.8), ("precision", 0.5))
# For each data set, a regular expression for the labels that count as positive.
POSITIVE_PATTERNS = {
    "banking77": "top_up|topping_up",
    "hwu64": "^(?:calendar|alarm)",
    "goemotions": "amusement|love",
}


class Outcome(NamedTuple):
    recall: float
    precision: float


def evaluate_file(model_directory, test_path, flags):
    command = [*TEXTLATHE_COMMAND, "evaluate", model_directory, test_path, "--json", *flags]
    return measure_process(command).output


def measure_rare_class(args, directory):
    if args.files is None:
        raise SystemExit("The case rare-class needs --files TRAIN_FILE TEST_FILE.")
    train_path, test_path = args.files
    model_directory = directory / "model"
    export_directory = directory / "export"
    model_flags = ["--model", "ngram"] if args.quick else []
    _, cost = measure_training(["train", train_path, *model_flags], model_directory)
    measure_process(
        [*TEXTLATHE_COMMAND, "export", model_directory, "--out", export_directory, "--json"]
    )

    records = []
    for name, model, flags in (
        ("default decision", model_directory, []),
        (f"--min-recall {MIN_RECALL}", model_directory, ["--min-recall", MIN_RECALL]),
        ("--min-precision 0.8", model_directory, ["--min-precision", 0.8]),
        (f"export, --min-recall {MIN_RECALL}", export_directory, ["--min-recall", MIN_RECALL]),
    ):
        metrics = evaluate_file(model, test_path, flags)
        record = {
            "system": name,
            "recall": metrics["binary_recall"],
            "precision": metrics["binary_precision"],
        }
        if not flags:
            curve = metrics["precision_recall_curve"]
            oracle = max(point["precision"] for point in curve if point["recall"] >= MIN_RECALL)
            record |= {"average_precision": metrics["average_precision"], "oracle": oracle, **cost}
        records.append(record)
    return records


def run_trial(positive_texts, negative_texts, seed):
    """Return the Outcome on unseen rows for each of RESAMPLED_TARGETS, or None if it is refused."""
    rng = np.random.default_rng(seed)
    positive_count = round(POSITIVE_FRACTION * TRAIN_ROW_COUNT)
    negative_count = TRAIN_ROW_COUNT - positive_count
    train_positives, test_positives = np.split(rng.permutation(positive_texts), [positive_count])
    train_negatives, test_negatives = np.split(rng.permutation(negative_texts), [negative_count])
    classifier = TextClassifier(model="ngram", verbose=False).fit(
        [*train_positives, *train_negatives], [True] * positive_count + [False] * negative_count
    )
    positive_scores = classifier.predict_proba(test_positives[:TEST_POSITIVE_COUNT])[:, 1]
    negative_scores = classifier.predict_proba(test_negatives[:TEST_NEGATIVE_COUNT])[:, 1]

    outcomes = {}
    for metric, minimum in RESAMPLED_TARGETS:
        try:
            threshold = classifier.find_operating_point(**{f"min_{metric}": minimum})["threshold"]
        except InputError:
            outcomes[metric, minimum] = None
            continue
        recall = np.mean(positive_scores >= threshold)
        true_positives = POSITIVE_FRACTION * recall
        false_positives = (1 - POSITIVE_FRACTION) * np.mean(negative_scores >= threshold)
        precision = true_positives / (true_positives + false_positives)
        outcomes[metric, minimum] = Outcome(float(recall), float(precision))
    return outcomes


def summarize_trials(trials, metric, minimum):
    outcomes = [trial[metric, minimum] for trial in trials if trial[metric, minimum] is not None]
    record = {"refused": 1 - len(outcomes) / len(trials)}
    if outcomes:
        table = pandas.DataFrame(outcomes)
        record |= {"met": (table[metric] >= minimum).mean(), **table.mean()}
    return record


def measure_resampled_coverage(args, directory):
    trial_count = QUICK_TRIAL_COUNT if args.quick else TRIAL_COUNT
    trials = {}
    for name, pattern in POSITIVE_PATTERNS.items():
        table = pandas.read_parquet(args.data_directory / name / "train.parquet")
        texts = table["text"].to_numpy(object)
        labels = table.filter(like="label").squeeze().map(str)  # goemotions has lists of labels
        is_positive = labels.str.contains(pattern).to_numpy()
        trials[name] = [
            run_trial(texts[is_positive], texts[~is_positive], seed) for seed in range(trial_count)
        ]
    trials["all"] = [trial for problem_trials in trials.values() for trial in problem_trials]
    return [
        {"system": f"{name}, {metric} {minimum}", **summarize_trials(trials[name], metric, minimum)}
        for metric, minimum in RESAMPLED_TARGETS
        for name in trials
    ]


CASES = {"rare-class": measure_rare_class, "rare-resampled": measure_resampled_coverage}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--files", nargs=2, metavar=("TRAIN_FILE", "TEST_FILE"), help="the data of rare-class"
    )
    run_cases(CASES, parser, print_measurements)
