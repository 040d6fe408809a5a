"""Measure the false alarms, the detection rate and the accuracy estimate of `textlathe drift`.

    python benchmarks/drift.py DATA_DIR [CASE ...] [--model-count N] [--encoder HUB_ID]

Each model is trained with default flags on a data set's training file, without a random set of
its intents. A trial draws 500 texts without replacement from the validation and test files: either
all from the intents that the model knows, or 10% from the others. The texts are scored once for
each model, and each trial passes its share of the scores through the grouping and the checks of
`drift`. A text of an unseen intent counts as an error in the true accuracy.

The trials of one model share its held-out rows and a pool of about 2,000 texts, so they are not
independent. The 100 trials of each condition are therefore divided among several models, each
with other unseen intents. The quick version trains one n-gram model.
"""

from functools import partial

import numpy as np
import pandas
from harness import build_parser, print_measurements, run_cases

from textlathe import TextClassifier
from textlathe.data.inputs import InputBatch
from textlathe.inference.drift.new_rows import NewRows
from textlathe.inference.drift.profile import RowStatistics
from textlathe.inference.drift.verdict import build_verdict
from textlathe.inference.predictions import Predictions

TEXT_COUNT = 500
TRIAL_COUNT = 100
UNKNOWN_FRACTIONS = {"no drift": 0.0, "10% unseen intents": 0.1}


def read_tables(args, dataset_name):
    """Return the training rows, and the pool that the trials draw from."""
    directory = args.data_directory / dataset_name
    pool_paths = sorted(set(directory.glob("*.parquet")) - {directory / "train.parquet"})
    pool = pandas.concat([pandas.read_parquet(path) for path in pool_paths], ignore_index=True)
    return pandas.read_parquet(directory / "train.parquet"), pool


def train_model(args, table):
    options = {}
    if args.quick:
        options = {"model": "ngram"}
    elif args.encoder:
        options = {"model": ["ngram", "probe"], "encoder": args.encoder}
    return TextClassifier(**options).fit(table["text"], table["label"]).classifier_


def run_trials(classifier, pool, trial_count, rng):
    """Yield one record for each trial of each condition."""
    inputs = InputBatch(pool["text"].tolist())
    predictions = classifier.compute_predictions(inputs)
    labels = np.array(classifier.task.labels, object)
    is_correct = labels[predictions.probabilities.argmax(axis=1)] == pool["label"].to_numpy()
    is_known = pool["label"].isin(labels).to_numpy()
    for condition, unknown_fraction in UNKNOWN_FRACTIONS.items():
        unknown_count = round(unknown_fraction * TEXT_COUNT)
        for _ in range(trial_count):
            known = rng.choice(np.flatnonzero(is_known), TEXT_COUNT - unknown_count, replace=False)
            unknown = rng.choice(np.flatnonzero(~is_known), unknown_count, replace=False)
            indices = np.concatenate([known, unknown])
            result = compare_rows(classifier, inputs, predictions, indices)
            accuracy = is_correct[indices].mean()
            lower, upper = result["accuracy"]["interval"]
            error = result["accuracy"]["estimate"] - accuracy
            yield {
                "system": condition,
                "alarm_rate": result["drift_detected"],
                "label_shift_rate": "label_shift" in result["kinds"],
                "out_of_scope_fraction": result["out_of_scope_fraction"],
                "accuracy": accuracy,
                "estimate_bias": error,
                "estimate_absolute_error": abs(error),
                "held_out_absolute_error": abs(result["accuracy"]["held_out"] - accuracy),
                "interval_coverage": lower <= accuracy <= upper,
                "interval_width": upper - lower,
            }


def compare_rows(classifier, inputs, predictions, indices):
    """Return the result of `drift` for the rows at indices, from their saved predictions."""
    rows = NewRows(inputs.take(indices), [None] * len(indices))
    row_predictions = Predictions(
        probabilities=predictions.probabilities[indices],
        out_of_scope_scores=predictions.out_of_scope_scores[indices],
        is_out_of_scope=predictions.is_out_of_scope[indices],
    )
    statistics = RowStatistics.from_predictions(
        row_predictions, rows.find_groups(), classifier.task
    )
    return build_verdict(
        statistics, classifier.drift_profile, classifier.task.labels, total_row_count=len(indices)
    )


def measure_drift_detection(dataset_name, args, directory, *, unknown_intent_count):
    train, pool = read_tables(args, dataset_name)
    model_count = 1 if args.quick else args.model_count
    trials = []
    for seed in range(model_count):
        rng = np.random.default_rng(seed)
        unknown_intents = rng.choice(np.unique(train["label"]), unknown_intent_count, replace=False)
        table = train[~train["label"].isin(unknown_intents)]
        classifier = train_model(args, table)
        trials.extend(run_trials(classifier, pool, TRIAL_COUNT // model_count, rng))
    means = pandas.DataFrame(trials).groupby("system", sort=False).mean()
    return means.reset_index().to_dict("records")


CASES = {
    f"drift-{name}": partial(measure_drift_detection, name, unknown_intent_count=count)
    for name, count in (("hwu64", 14), ("banking77", 17))
}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument("--model-count", type=int, default=4, help="models to divide trials among")
    parser.add_argument("--encoder", help="train only ngram and a probe on this encoder")
    run_cases(CASES, parser, print_measurements)
