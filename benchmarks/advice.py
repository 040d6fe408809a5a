"""Measure whether the report's advice holds, with n-gram models on subsamples of each data set.

    python benchmarks/advice.py DATA_DIR [CASE ...]

weak-models flips 5% of the labels. It records whether the model counts as too weak to list label
errors, and the precision of the rows that it would list first, as many as were flipped.

data-gain compares the reported gain from the second half of the rows with the gain in test accuracy
from twice as many rows. It also records the fraction of the CPU time that the refit takes.
"""

from time import process_time
from unittest.mock import patch

import numpy as np
import pandas
from harness import build_parser, print_measurements, run_cases

from textlathe import TextClassifier
from textlathe.classify.label_errors import describe_weak_model
from textlathe.classify.members.reduced_fit import fit_reduced_folds

FLIP_ROW_COUNTS = {
    "sst2": (200, 800, 6000),
    "ag_news": (100, 1000),
    "hwu64": (300, 1000),
    "sib200_de": (150, 700),
    "sib200_ja": (100, 700),
    "clothing_rating": (400, 1000),
    "20newsgroups": (200,),
}
GAIN_ROW_COUNTS = {"sst2": 3000, "ag_news": 1500, "hwu64": 600, "clothing_rating": 800}
MAX_TEST_ROW_COUNT = 2000
QUICK_DATASET_COUNT = 3


def sample_rows(args, dataset_name, row_count, split="train"):
    """Return texts and labels. A smaller sample is a prefix of a larger one."""
    table = pandas.read_parquet(args.data_directory / dataset_name / f"{split}.parquet")
    table = table.sample(frac=1, random_state=1)[:row_count]
    return table["text"].fillna("").tolist(), table["label"].to_numpy()


def select_datasets(args, settings):
    return list(settings.items())[: QUICK_DATASET_COUNT if args.quick else None]


def fit_classifier(texts, labels):
    return TextClassifier(model="ngram", verbose=False).fit(texts, labels)


def measure_flagged_precision(texts, labels):
    rng = np.random.default_rng(1)
    label_indices, names = pandas.factorize(labels)
    flipped_indices = rng.choice(len(texts), len(texts) // 20, replace=False)
    label_indices[flipped_indices] += rng.integers(1, len(names), len(flipped_indices))
    label_indices %= len(names)
    # The rule is disabled, so that the rows of a weak model are listed too.
    with patch("textlathe.classify.label_errors.describe_weak_model", return_value=None) as rule:
        classifier = fit_classifier(texts, label_indices)
    errors = classifier.label_errors(texts, label_indices)[: len(flipped_indices)]
    return {
        "is_too_weak": describe_weak_model(*rule.call_args.args) is not None,
        "accuracy": classifier.results_["evaluations"]["held_out"]["accuracy"],
        "precision": float(np.isin([error["row"] for error in errors], flipped_indices).mean()),
    }


def measure_weak_models(args, directory):
    records = []
    for dataset_name, row_counts in select_datasets(args, FLIP_ROW_COUNTS):
        for row_count in row_counts:
            record = measure_flagged_precision(*sample_rows(args, dataset_name, row_count))
            verdict = "weak" if record["is_too_weak"] else "listed"
            records.append({"system": f"{verdict}: {dataset_name} {row_count}", **record})
    return sorted(records, key=lambda record: record["system"])


def measure_data_gain(args, directory):
    refit_seconds = []

    def time_refit(*arguments):
        start_time = process_time()
        reduced_fit = fit_reduced_folds(*arguments)
        refit_seconds.append(process_time() - start_time)
        return reduced_fit

    records = []
    for dataset_name, row_count in select_datasets(args, GAIN_ROW_COUNTS):
        test_rows = sample_rows(args, dataset_name, MAX_TEST_ROW_COUNT, "test")
        doubled_classifier = fit_classifier(*sample_rows(args, dataset_name, 2 * row_count))
        rows = sample_rows(args, dataset_name, row_count)
        with patch("textlathe.classify.members.cross_validation.fit_reduced_folds", time_refit):
            start_time = process_time()
            classifier = fit_classifier(*rows)
            seconds = process_time() - start_time
        gain = classifier.results_["data_gain"]
        kinds = [step["kind"] for step in classifier.results_["next_steps"]]
        verdict = "advised" if "more_rows" in kinds else "silent"
        records.append(
            {
                "system": f"{verdict}: {dataset_name} {row_count}",
                "reported_gain": gain["full_score"] - gain["reduced_score"],
                "test_gain": doubled_classifier.score(*test_rows) - classifier.score(*test_rows),
                "refit_fraction": refit_seconds[-1] / seconds,
                "cpu_seconds": seconds,
            }
        )
    return records


CASES = {"weak-models": measure_weak_models, "data-gain": measure_data_gain}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_measurements)
