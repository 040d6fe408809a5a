"""Compare the test accuracy and training time of textlathe with an SVM and transformers' Trainer.

    python benchmarks/classification.py DATA_DIR [CASE ...]

The cases snli-4000, sst2-4000, hwu64-4000 and ag_news tune the Trainer's learning rate on the
validation rows, and then run textlathe in fractions of the time of the best Trainer run alone.
With --peer, they also run SetFit or AutoGluon on the same files, each in its own environment.

docs/benchmarks.md describes the method.
"""

import json
import subprocess
from functools import partial

import pandas
from classification_baselines import split_validation_rows
from harness import BENCHMARK_DIRECTORY, build_parser, measure_process, measure_training, run_cases

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
QUICK_TRAIN_CHARACTERS = 300_000
QUICK_EVALUATION_CHARACTERS = 75_000
QUICK_BUDGET_SECONDS = 40
SAMPLE_ROW_COUNTS = {"train": 4000, "validation": 500, "test": 2000}
QUICK_SAMPLE_ROW_COUNTS = {"train": 300, "validation": 100, "test": 200}
SAVED_MEMBER_KEYS = ("name", "rows", "max_tokens", "seconds", "weight", "scores")


def run_baseline(name, data_arguments, flags=()):
    script = BENCHMARK_DIRECTORY / "classification_baselines.py"
    results, gigabytes = measure_process([script, name, *data_arguments, *flags])
    return {"system": name, **results, "gigabytes": gigabytes}


def run_textlathe(data_arguments, budget_seconds, directory):
    arguments = ["train", *data_arguments, "--time", f"{budget_seconds}s"]
    results, cost = measure_training(arguments, directory / f"model-{budget_seconds}")
    test_metrics = results["evaluations"]["test"]
    return {
        "system": f"textlathe --time {budget_seconds}s",
        "accuracy": test_metrics["accuracy"],
        **cost,
        "test_rows": test_metrics["rows"],
        "members": [
            {key: member[key] for key in SAVED_MEMBER_KEYS} for member in results["members"]
        ],
    }


def write_sample(path, sample_path, max_characters):
    """Write random rows of a Parquet file, with fewer than max_characters of text in total."""
    table = pandas.read_parquet(path).sample(frac=1, random_state=0)
    cumulative_characters = table.drop(columns="label").map(len).sum(axis=1).cumsum()
    table[cumulative_characters < max_characters].to_parquet(sample_path, index=False)


def prepare_data_arguments(dataset_directory, sample_directory):
    """Return the arguments that name a data set's files, or their samples in sample_directory."""
    arguments = []
    for split in ("train", "validation", "test"):
        path = dataset_directory / f"{split}.parquet"
        if not path.exists():
            continue
        is_train = split == "train"
        if sample_directory:
            max_characters = QUICK_TRAIN_CHARACTERS if is_train else QUICK_EVALUATION_CHARACTERS
            write_sample(path, sample_directory / path.name, max_characters)
            path = sample_directory / path.name
        arguments += [path] if is_train else [f"--{split}", path]
    return arguments


def compare_systems(
    dataset_name,
    args,
    directory,
    *,
    trainer_learning_rate,
    trainer_encoder=MINILM,
    budgets=(),
    budget_fractions=(),
):
    """Run the baselines, then textlathe once for each time budget.

    budgets are in seconds, and budget_fractions are relative to the Trainer's time.
    trainer_learning_rate is None where the Trainer would extend the case beyond 45 minutes.
    """
    data_arguments = prepare_data_arguments(
        args.data_directory / dataset_name, sample_directory=directory if args.quick else None
    )
    records = [run_baseline("svm", data_arguments)]
    budgets = list(budgets)
    if trainer_learning_rate and (budget_fractions or not args.no_trainer):
        flags = ["--rate", trainer_learning_rate, "--encoder", trainer_encoder]
        trainer_record = run_baseline("trainer", data_arguments, flags)
        records.append(trainer_record)
        budgets += [int(fraction * trainer_record["seconds"]) for fraction in budget_fractions]
    if args.quick:
        budgets = [QUICK_BUDGET_SECONDS]
    return records + [run_textlathe(data_arguments, seconds, directory) for seconds in budgets]


def write_row_samples(dataset_directory, sample_directory, row_counts):
    """Write random labeled rows of each split, and return the arguments that name the files."""
    arguments = []
    for split, row_count in row_counts.items():
        path = dataset_directory / f"{split}.parquet"
        if path.exists():
            table = pandas.read_parquet(path).query("label != '-'").sample(frac=1, random_state=0)
            sample_path = sample_directory / path.name
            table.head(row_count).to_parquet(sample_path, index=False)
            arguments += [sample_path] if split == "train" else [f"--{split}", sample_path]
    return arguments


def tune_trainer(data_arguments, learning_rates):
    """Return the record of the learning rate with the best validation accuracy."""
    records = [run_baseline("trainer", data_arguments, ["--rate", rate]) for rate in learning_rates]
    accuracies = {
        record["rate"]: max(epoch["accuracy"] for epoch in record["epochs"]) for record in records
    }
    best_record = max(records, key=lambda record: accuracies[record["rate"]])
    return best_record | {"validation_accuracy_by_rate": accuracies}


def add_validation_file(data_arguments, directory):
    """Return data_arguments with a validation file: the one given, or the Trainer's holdout."""
    if "--validation" in data_arguments:
        return data_arguments
    train_path, *flags = data_arguments
    train, validation = split_validation_rows(pandas.read_parquet(train_path))
    train_path = directory / "peer-train.parquet"
    validation_path = directory / "peer-validation.parquet"
    train.to_parquet(train_path, index=False)
    validation.to_parquet(validation_path, index=False)
    return [train_path, "--validation", validation_path, *flags]


def run_peer(name, interpreter, data_arguments):
    command = [interpreter, BENCHMARK_DIRECTORY / "classification_peers.py", name, *data_arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return {"system": name, **json.loads(output)}


def compare_on_sample(dataset_name, args, directory, *, learning_rates):
    """Run the tuned Trainer, each peer, and textlathe in fractions of the Trainer's time.

    A peer that is slower than the Trainer shares textlathe's runs. A faster one gets its own.
    """
    row_counts = QUICK_SAMPLE_ROW_COUNTS if args.quick else SAMPLE_ROW_COUNTS
    data_arguments = write_row_samples(args.data_directory / dataset_name, directory, row_counts)
    learning_rates = args.rates or (learning_rates[1:2] if args.quick else learning_rates)
    trainer_record = tune_trainer(data_arguments, learning_rates)
    peer_arguments = add_validation_file(data_arguments, directory)
    peer_records = [run_peer(*peer.split("=", 1), peer_arguments) for peer in args.peers]
    records = [trainer_record, *peer_records]
    reference_times = {min(record["seconds"], trainer_record["seconds"]) for record in records}
    budgets = {int(fraction * time) for fraction in args.fractions for time in reference_times}
    return records + [
        run_textlathe(data_arguments, seconds, directory)
        for seconds in sorted(budgets, reverse=True)
    ]


compare_on_gpu = partial(compare_systems, trainer_encoder=MPNET, budget_fractions=[0.5])
CASES = {
    "20newsgroups": partial(
        compare_systems, "20newsgroups", trainer_learning_rate=1e-4, budgets=[300]
    ),
    "20newsgroups-30m": partial(
        compare_systems, "20newsgroups", trainer_learning_rate=None, budgets=[1800]
    ),
    "banking77": partial(
        compare_systems, "banking77", trainer_learning_rate=2e-4, budgets=[120, 600]
    ),
    "snli": partial(
        compare_systems, "snli", trainer_learning_rate=2e-4, budget_fractions=[0.5, 0.25]
    ),
    "sst2": partial(compare_systems, "sst2", trainer_learning_rate=1e-4, budget_fractions=[0.25]),
    "snli-4000": partial(compare_on_sample, "snli", learning_rates=[1e-4, 2e-4, 4e-4]),
    "sst2-4000": partial(compare_on_sample, "sst2", learning_rates=[5e-5, 1e-4, 2e-4]),
    "hwu64-4000": partial(compare_on_sample, "hwu64", learning_rates=[2e-4, 4e-4, 8e-4]),
    "ag_news": partial(compare_on_sample, "ag_news", learning_rates=[5e-5, 1e-4, 2e-4]),
    "gpu-banking77": partial(compare_on_gpu, "banking77", trainer_learning_rate=1e-4),
    "gpu-20newsgroups": partial(compare_on_gpu, "20newsgroups", trainer_learning_rate=5e-5),
    "gpu-snli": partial(compare_on_gpu, "snli", trainer_learning_rate=5e-5),
}


def print_records(case_name, records):
    trainer = next((record for record in records if record["system"] == "trainer"), None)
    print(f"\n{case_name} ({records[-1]['test_rows']:,} test rows; {records[-1]['device']})")
    print(f"  {'':24}{'accuracy':>9}{'seconds':>9}{'of Trainer':>12}{'peak GB':>9}")
    for record in records:
        time_ratio = f"{record['seconds'] / trainer['seconds']:.2f}" if trainer else "-"
        memory = f"{record['gigabytes']:.1f}" if "gigabytes" in record else "-"
        print(
            f"  {record['system']:24}{100 * record['accuracy']:9.2f}{record['seconds']:9.0f}"
            f"{time_ratio:>12}{memory:>9}",
            flush=True,
        )


if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--no-trainer", action="store_true", help="skip the Trainer in cases with fixed budgets"
    )
    parser.add_argument(
        "--rates", nargs="+", type=float, help="replace the learning rates of a tuned Trainer"
    )
    parser.add_argument(
        "--fractions",
        nargs="+",
        type=float,
        default=[0.5, 0.25],
        help="textlathe's budgets, in fractions of a tuned Trainer's time (default: 0.5 0.25)",
    )
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        dest="peers",
        metavar="NAME=PYTHON",
        help="also run setfit or autogluon, with the interpreter of its environment",
    )
    run_cases(CASES, parser, print_records)
