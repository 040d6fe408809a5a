"""Measure language models: perplexity, bits per byte, generation throughput and the GPT-1 recipes.

    python benchmarks/language_models.py DATA_DIR [CASE ...]

docs/benchmarks.md describes the method.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas
from harness import (
    BENCHMARK_DIRECTORY,
    build_parser,
    build_set_flags,
    measure_process,
    measure_training,
    run_cases,
)

# The flags of language_model_baseline.py. docs/benchmarks.md says how they were chosen.
CPU_BASELINE_FLAGS = {"--layers": 4, "--width": 192, "--rate": 1.2e-3, "--compile": "default"}
CPU_BASELINE_SECONDS = 600
GPU_BASELINE_FLAGS = {
    "--layers": 8,
    "--width": 512,
    "--context": 512,
    "--vocabulary": 16384,
    "--step-tokens": 32768,
    "--rate": 1.5e-3,
    "--dropout": 0.15,
    "--weight-decay": 1.0,
    "--compile": "reduce-overhead",
    "--validations": 12,
}
GPU_BASELINE_SECONDS = 180

# The gpt1 recipes at a size for two CPU cores. Their own learning rates suit a far larger model.
SMALL_PRETRAINING_OVERRIDES = [
    "model.layers=2",
    "model.width=128",
    "model.heads=2",
    "model.feed_forward=512",
    "training.step_rows=16",
    "training.batch_tokens=2048",
    "training.learning_rate=2e-3",
]
SMALL_FINE_TUNING_OVERRIDES = [
    "gpt.training.epochs=3",
    "gpt.training.learning_rate=5e-4",
    "holdout_rows=3000",
]

QUICK_BUDGET_SECONDS = 60
QUICK_ROW_COUNT = 200
QUICK_EVALUATION_CHARACTERS = 10_000


class SplitPaths(NamedTuple):
    train: Path
    validation: Path
    test: Path

    def to_arguments(self):
        return [self.train, "--validation", self.validation, "--test", self.test]


def find_split_paths(args, dataset_name):
    directory = args.data_directory / dataset_name
    return SplitPaths._make(next(directory.glob(f"{split}.*")) for split in SplitPaths._fields)


def train_language_model(name, paths, flags, output_directory):
    arguments = ["lm", "train", *paths.to_arguments(), *flags]
    results, cost = measure_training(arguments, output_directory)
    return {
        "system": name,
        **results["evaluations"]["validation"],
        **cost,
        "test": results["evaluations"]["test"],
        "model": results["model"] | {"vocabulary": results["data"]["vocabulary"]},
        "training": results["training"],
        "curve": {point["step"]: point["perplexity"] for point in results["curve"]["held_out"]},
    }


def train_classifier(name, dataset_name, flags, args, directory):
    paths = find_split_paths(args, dataset_name)
    if args.quick:
        sample_paths = SplitPaths._make(directory / f"sample-{path.name}" for path in paths)
        for path, sample_path in zip(paths, sample_paths, strict=True):
            sample = pandas.read_parquet(path).sample(QUICK_ROW_COUNT, random_state=0)
            sample.to_parquet(sample_path, index=False)
        paths = sample_paths
    results, cost = measure_training(["train", *paths.to_arguments(), *flags], directory / name)
    test_metrics = results["evaluations"]["test"]
    validation_metrics = results["evaluations"]["validation"]
    return {
        "system": name,
        "accuracy": test_metrics["accuracy"],
        "binary_f1": test_metrics["binary_f1"],
        "validation_accuracy": validation_metrics["accuracy"],
        "rows": {"test": test_metrics["rows"], "validation": validation_metrics["rows"]},
        **cost,
    }


def measure_word_perplexity(args, directory, *, budget_seconds):
    """Train on WikiText-2 with the tokenizer and sequence packing of the GPT-1 reference system."""
    budget = f"{QUICK_BUDGET_SECONDS if args.quick else budget_seconds}s"
    flags = ["--tokenizer", "word", "--set", "data.protocol=gpt1", "--time", budget]
    paths = find_split_paths(args, "wikitext2")
    return [train_language_model(f"textlathe --time {budget}", paths, flags, directory / "model")]


def run_textlathe(paths, budget_seconds, directory):
    budget = f"{budget_seconds}s"
    name = f"textlathe --time {budget}"
    return train_language_model(name, paths, ["--time", budget], directory / budget)


def run_baseline(paths, flag_values, seconds):
    flags = [argument for flag_and_value in flag_values.items() for argument in flag_and_value]
    command = [BENCHMARK_DIRECTORY / "language_model_baseline.py", paths.train, paths.validation]
    results, gigabytes = measure_process([*command, *flags, "--seconds", seconds])
    return {"system": "GPT-2 + Trainer", **results, "gigabytes": gigabytes, "as": flags}


def compare_on_cpu(dataset_name, args, directory):
    """Run textlathe for 1/5 of the baseline's time, then the baseline, then textlathe again.

    The last run gets 1/10 of the time if the first one matched the baseline, and otherwise 1/3.
    """
    paths = find_split_paths(args, dataset_name)
    seconds = QUICK_BUDGET_SECONDS if args.quick else CPU_BASELINE_SECONDS
    first_record = run_textlathe(paths, seconds // 5, directory)
    baseline_record = run_baseline(paths, CPU_BASELINE_FLAGS, seconds)
    divisor = 10 if first_record["bits_per_byte"] <= baseline_record["bits_per_byte"] else 3
    return [first_record, baseline_record, run_textlathe(paths, seconds // divisor, directory)]


def compare_on_gpu(args, directory):
    """Run the baseline between textlathe runs of 1/2 and 1/4 of its time."""
    paths = find_split_paths(args, "linuxdoc")
    seconds = QUICK_BUDGET_SECONDS if args.quick else GPU_BASELINE_SECONDS
    return [
        run_textlathe(paths, seconds // 2, directory),
        run_baseline(paths, GPU_BASELINE_FLAGS, seconds),
        run_textlathe(paths, seconds // 4, directory),
    ]


def compare_generation(args, directory):
    """Run generation.py on a model of the size that a three-minute run selects.

    Throughput does not depend on the values of the weights, so the model is trained only briefly.
    """
    paths = find_split_paths(args, "wikitext2")
    model_directory = directory / "model"
    overrides = ["model.layers=3", "model.width=192", "tokenizer.size=8192", "training.steps=50"]
    measure_training(["lm", "train", paths.train, *build_set_flags(overrides)], model_directory)
    round_count = 1 if args.quick else 5
    command = [BENCHMARK_DIRECTORY / "generation.py", model_directory, directory / "export"]
    return measure_process([*command, paths.validation, round_count]).output


def fine_tune_released_gpt1(args, directory):
    flags = ["--model", "gpt", *build_set_flags(["gpt.training.epochs=1", "holdout_rows=1000"])]
    return [train_classifier("GPT-1, one pass", "snli", flags, args, directory)]


def run_small_gpt1_pipeline(args, directory):
    """Fine-tune a small GPT-1 on SNLI, with and without pretraining and the auxiliary loss."""
    paths = find_split_paths(args, "wikitext2")
    pretraining_overrides = {
        "pre-trained": ["training.steps=20" if args.quick else "training.epochs=2"],
        # This has the same tokenizer and size, and its weights keep their initial values.
        "untrained": ["training.steps=1", "training.learning_rate=1e-12"],
    }
    records = []
    for name, overrides in pretraining_overrides.items():
        base_directory = directory / name
        flags = ["--recipe", "gpt1", *build_set_flags(SMALL_PRETRAINING_OVERRIDES + overrides)]
        records.append(train_language_model(name, paths, flags, base_directory))
        for loss_weight in (0.5, 0):
            flags = build_set_flags(SMALL_FINE_TUNING_OVERRIDES)
            flags += ["--set", f"gpt.language_weight={loss_weight}"]
            flags += ["--recipe", "gpt1-snli", "--encoder", base_directory]
            classifier_name = f"{name}, LM loss {loss_weight}"
            records.append(train_classifier(classifier_name, "snli", flags, args, directory))
    return records


def run_full_gpt1_pipeline(args, directory):
    """Run the three GPT-1 recipes at full size, which needs a GPU."""
    paths = find_split_paths(args, "wikitext2")
    pretraining_flags = ["--recipe", "gpt1"]
    fine_tuning_flags = []
    if args.quick:
        pretraining_flags += build_set_flags(["training.steps=2", "training.step_rows=8"])
        fine_tuning_flags += build_set_flags(["gpt.training.steps=1"])
        sample_path = directory / "sample.txt"
        sample = paths.validation.read_text(encoding="utf-8")[:QUICK_EVALUATION_CHARACTERS]
        sample_path.write_text(sample, encoding="utf-8")
        paths = paths._replace(validation=sample_path, test=sample_path)

    base_directory = directory / "gpt1"
    records = [train_language_model("gpt1", paths, pretraining_flags, base_directory)]
    for dataset_name in ("snli", "sst2"):
        recipe = f"gpt1-{dataset_name}"
        flags = ["--recipe", recipe, "--encoder", base_directory, *fine_tuning_flags]
        records.append(train_classifier(recipe, dataset_name, flags, args, directory))
    return records


CASES = {
    "perplexity-3m": partial(measure_word_perplexity, budget_seconds=180),
    "perplexity-30m": partial(measure_word_perplexity, budget_seconds=1800),
    "bits-wikitext2": partial(compare_on_cpu, "wikitext2"),
    "bits-linuxdoc": partial(compare_on_cpu, "linuxdoc"),
    "gpu-bits-linuxdoc": compare_on_gpu,
    "generation": compare_generation,
    "gpt1-snli": fine_tune_released_gpt1,
    "gpt1-chain-small": run_small_gpt1_pipeline,
    "gpt1-chain": run_full_gpt1_pipeline,
}


def print_records(case_name, records):
    print(f"\n{case_name}")
    for record in records:
        measurements = [
            f"{key} {value:.4g}" for key, value in record.items() if isinstance(value, float)
        ]
        if "test" in record:
            measurements.append(f"test perplexity {record['test']['perplexity']:.4g}")
        print(f"  {record['system']}: {', '.join(measurements)}".replace("_", " "), flush=True)


if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_records)
