"""Check the planner's policy on every classification data set, at several sizes and budgets.

    python benchmarks/planning.py DATA_DIR plan-sizes
    python benchmarks/planning.py DATA_DIR plan-budgets

Both cases score rows of the validation file, or else rows of the training file that are not in the
sample. They never read a test file, so their results may inform the policy.

plan-sizes compares the default ensemble on few rows with each of its members trained alone.
plan-budgets measures the fraction of each time budget that a run uses, and what it gains.
"""

import os
from functools import partial

import pandas
from harness import build_parser, measure_training, print_measurements, run_cases

from textlathe import TextClassifier

TEXT_COLUMNS = {
    "sst2": ["text"],
    "hwu64": ["text"],
    "snli": ["premise", "hypothesis"],
    "banking77": ["text"],
    "ag_news": ["text"],
    "clothing_rating": ["text"],
    "20newsgroups": ["text"],
    "sib200_de": ["text"],
    "sib200_ja": ["text"],
}
BUDGET_DATASET_NAMES = ("sst2", "hwu64", "snli", "ag_news")
VALIDATION_ROW_COUNT = 300
QUICK_VALIDATION_ROW_COUNT = 100
MIN_ROWS_PER_CLASS = 5  # on average; a small sample is drawn from a subset of the classes
SAMPLE_COUNTS = {20: 3, 100: 2, 500: 1}  # by the number of training rows
BUDGET_ROW_COUNT = 4000
BUDGETS = (45, 90, 180)  # in seconds


def read_split(args, dataset_name, split):
    """Return the labeled rows of a file in a fixed random order."""
    table = pandas.read_parquet(args.data_directory / dataset_name / f"{split}.parquet")
    table = table[[*TEXT_COLUMNS[dataset_name], "label"]].dropna()
    return table[table["label"] != "-"].sample(frac=1, random_state=0)


def draw_sample(args, dataset_name, row_count, seed):
    """Return up to row_count training rows, and validation rows of the same classes."""
    validation_row_count = QUICK_VALIDATION_ROW_COUNT if args.quick else VALIDATION_ROW_COUNT
    table = read_split(args, dataset_name, "train")
    labels = table["label"].drop_duplicates().sample(frac=1, random_state=seed)
    table = table[table["label"].isin(labels.head(row_count // MIN_ROWS_PER_CLASS))]
    if (args.data_directory / dataset_name / "validation.parquet").exists():
        validation = read_split(args, dataset_name, "validation")
    else:
        validation = table.head(min(validation_row_count, len(table) // 2))
        table = table.drop(validation.index)
    train = table.sample(frac=1, random_state=seed).head(row_count)
    return train, validation[validation["label"].isin(train["label"])].head(validation_row_count)


def get_inputs(table):
    texts = table.drop(columns="label")
    return texts["text"].tolist() if "text" in texts else list(texts.itertuples(index=False))


def measure_classifier(train, validation, **options):
    """Return the validation accuracy of a classifier with options, and its members."""
    classifier = TextClassifier(**options).fit(get_inputs(train), train["label"].tolist())
    accuracy = classifier.score(get_inputs(validation), validation["label"].tolist())
    return accuracy, classifier.results_["members"]


def compare_with_members(args, directory):
    # A text is embedded once, however many classifiers read it.
    os.environ["TEXTLATHE_CACHE"] = str(directory / "cache")
    records = []
    for dataset_name in list(TEXT_COLUMNS)[: 2 if args.quick else None]:
        for row_count, sample_count in ({20: 2} if args.quick else SAMPLE_COUNTS).items():
            samples = []
            for seed in range(sample_count):
                sample = draw_sample(args, dataset_name, row_count, seed)
                measure = partial(measure_classifier, *sample)
                accuracy, members = measure(time=60)
                accuracies = {"ensemble": accuracy}
                for member in members:
                    accuracies[member["name"]], _ = measure(
                        model=member["kind"], encoder=member["encoder"]
                    )
                samples.append(accuracies)
            mean_accuracies = pandas.DataFrame(samples).mean().to_dict()
            records.append({"system": f"{dataset_name}, {row_count} rows", **mean_accuracies})
    return records


def measure_budget_use(args, directory):
    records = []
    for dataset_name in BUDGET_DATASET_NAMES[: 2 if args.quick else None]:
        train_path = directory / f"{dataset_name}-train.parquet"
        validation_path = directory / f"{dataset_name}-validation.parquet"
        train, validation = draw_sample(args, dataset_name, BUDGET_ROW_COUNT, seed=0)
        train.to_parquet(train_path, index=False)
        validation.to_parquet(validation_path, index=False)
        for seconds in BUDGETS[: 1 if args.quick else None]:
            arguments = ["train", train_path, "--test", validation_path, "--time", f"{seconds}s"]
            results, cost = measure_training(arguments, directory / f"{dataset_name}-{seconds}")
            record = {
                "system": f"{dataset_name}, {seconds} s",
                "accuracy": results["evaluations"]["test"]["accuracy"],
                "used_fraction": cost["seconds"] / seconds,
                "member_weights": {each["name"]: each["weight"] for each in results["members"]},
            }
            records.append(record)
    return records


CASES = {"plan-sizes": compare_with_members, "plan-budgets": measure_budget_use}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_measurements)
