"""Time `train` with `ngram` and a MiniLM probe against an earlier commit of textlathe.

    python benchmarks/training_speed.py DATA_DIR [CASE ...]

Run it in a clone with the torch extra, which the earlier commit needs. The two versions alternate,
each with an empty embedding cache, and are timed from the start of the process until the model is
saved. The test rows are scored afterwards.
"""

import compileall
import io
import os
import subprocess
import tarfile
from functools import partial
from statistics import median
from unittest.mock import patch

import pandas
from harness import (
    BENCHMARK_DIRECTORY,
    build_parser,
    measure_training,
    print_measurements,
    run_cases,
)
from huggingface_hub import snapshot_download

BASELINE_COMMIT = "17ee159"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_FILES = ["*.json", "*.txt", "model.safetensors"]
REPOSITORY_DIRECTORY = BENCHMARK_DIRECTORY.parent


def extract_source(commit, directory):
    """Write the source of commit into directory, and return the directory to import it from."""
    command = ["git", "-C", REPOSITORY_DIRECTORY, "archive", commit, "src"]
    archive = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory)
    return directory / "src"


def prepare_data(dataset_directory, directory, row_count):
    """Return the paths of the training and test files, or of samples of row_count rows of each."""
    paths = [dataset_directory / f"{split}.parquet" for split in ("train", "test")]
    if row_count is None:
        return paths
    for path in paths:
        pandas.read_parquet(path).sample(row_count, random_state=0).to_parquet(
            directory / path.name, index=False
        )
    return [directory / path.name for path in paths]


def measure_version(source_directory, arguments, output_directory):
    """Return the cost and the accuracies of one run of the source in source_directory."""
    with patch.dict(os.environ, PYTHONPATH=str(source_directory)):
        results, cost = measure_training(arguments, output_directory)
    record = {"seconds": cost["seconds"], "gigabytes": cost["gigabytes"]}
    record |= {f"{member['kind']}_seconds": member["seconds"] for member in results["members"]}
    for split, evaluation in results["evaluations"].items():
        record[f"{split}_accuracy"] = evaluation["accuracy"]
    return record


def compare_versions(dataset_name, args, directory, *, quick_row_count):
    train_path, test_path = prepare_data(
        args.data_directory / dataset_name, directory, quick_row_count if args.quick else None
    )
    arguments = ["train", train_path, "--test", test_path, "--encoder", MINILM]
    arguments += ["--model", "ngram", "--model", "probe"]
    source_directories = {
        BASELINE_COMMIT: extract_source(BASELINE_COMMIT, directory),
        "textlathe": REPOSITORY_DIRECTORY / "src",
    }
    # Neither version is timed while it downloads the encoder or compiles its source.
    snapshot_download(MINILM, allow_patterns=ENCODER_FILES)
    for source_directory in source_directories.values():
        compileall.compile_dir(source_directory, quiet=1)

    rounds = [
        {
            name: measure_version(source_directory, arguments, directory / f"{name}-{round_index}")
            for name, source_directory in source_directories.items()
        }
        for round_index in range(1 if args.quick else args.rounds)
    ]
    return [
        {
            "system": name,
            "speedup": median(
                runs[BASELINE_COMMIT]["seconds"] / runs[name]["seconds"] for runs in rounds
            ),
            **{key: median(runs[name][key] for runs in rounds) for key in rounds[0][name]},
        }
        for name in source_directories
    ]


CASES = {
    "training-banking77": partial(compare_versions, "banking77", quick_row_count=1500),
    "training-20newsgroups": partial(compare_versions, "20newsgroups", quick_row_count=300),
}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--rounds", type=int, default=1, help="runs of each version (default: %(default)s)"
    )
    run_cases(CASES, parser, print_measurements)
