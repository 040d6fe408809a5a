"""Compare a compact model with model2vec's classifier, fastText and MiniLM in int8.

    python benchmarks/compact.py DATA_DIR [CASE ...]

docs/benchmarks.md describes the method.
"""

import json
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from time import perf_counter

import compact_baselines
import inference_baselines
import numpy as np
from harness import (
    TEXTLATHE_COMMAND,
    build_parser,
    measure_process,
    print_measurements,
    run_cases,
)
from inference import (
    INT8_CONFIGS,
    ROUND_COUNT,
    WARMUP_CHARACTERS,
    Workspace,
    build_fastest_predictor,
    predict_in_rounds,
    select_first_texts,
)
from interleaving import run_interleaved

from textlathe import load

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODEL2VEC_TABLES = ("potion-base-8M", "potion-base-32M")  # its fast table, and its default
AUTOTUNE_SECONDS = 300  # fastText's default
MINILM_STRIDE = 5  # MiniLM is slow, so it predicts only 20% of the texts.

QUICK_TIME = "10s"
QUICK_AUTOTUNE_SECONDS = 10
QUICK_MAX_EPOCHS = 2


def prepare_compact_model(workspace):
    """Return the directories of the teacher and of its student, and the export's seconds."""
    teacher_directory = workspace.directory / "teacher"
    if not teacher_directory.exists():
        members = ["--model", "ngram", "--model", "probe", "--encoder", MINILM]
        arguments = [workspace.train_path, *members, "--test", workspace.test_path]
        if workspace.is_quick:
            arguments += ["--time", QUICK_TIME]
        command = ["train", *arguments, "--out", teacher_directory, "--json"]
        measure_process([*TEXTLATHE_COMMAND, *command])
    student_directory = workspace.directory / "compact"
    export_seconds = None
    if not student_directory.exists():
        arguments = [teacher_directory, "--compact", "--data", workspace.train_path]
        if workspace.is_quick:
            arguments += ["--time", QUICK_TIME]
        start_time = perf_counter()
        command = ["export", *arguments, "--out", student_directory, "--json"]
        measure_process([*TEXTLATHE_COMMAND, *command])
        export_seconds = perf_counter() - start_time
    return teacher_directory, student_directory, export_seconds


def prepare_minilm(workspace, label_count):
    """Return the directory of MiniLM in int8. Its speed does not depend on the head's training."""
    import transformers

    directory = workspace.directory / "minilm"
    int8_path = directory / inference_baselines.INT8_FILE
    if not int8_path.exists():
        model_class = transformers.AutoModelForSequenceClassification
        model_class.from_pretrained(MINILM, num_labels=label_count).save_pretrained(directory)
        transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(directory)
        inference_baselines.export_int8(directory, int8_path)
    return directory


def prepare_peers(workspace, train):
    """Return the directory and the predictor's builder of each peer that is scored."""
    peers = {}
    for table_name in MODEL2VEC_TABLES:
        directory = workspace.directory / table_name
        if not directory.exists():
            max_epochs = QUICK_MAX_EPOCHS if workspace.is_quick else -1
            compact_baselines.train_model2vec(
                train, f"minishlab/{table_name}", directory, max_epochs
            )
        peers[f"model2vec, {table_name}"] = directory, compact_baselines.build_model2vec_predictor
    directory = workspace.directory / "fasttext"
    if not directory.exists():
        seconds = QUICK_AUTOTUNE_SECONDS if workspace.is_quick else AUTOTUNE_SECONDS
        compact_baselines.train_fasttext(train, directory, seconds)
    peers["fastText"] = directory, compact_baselines.build_fasttext_predictor
    return peers


def build_textlathe_predictor(directory):
    return load(directory).predict


def count_megabytes(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6


def compare_compact_model(dataset_name, args, directory):
    """Return each system's test accuracy, size and throughput from texts to labels."""
    workspace = Workspace(dataset_name, args, directory)
    train = workspace.read_split("train")
    test = workspace.read_split("test")
    teacher_directory, student_directory, export_seconds = prepare_compact_model(workspace)
    with redirect_stdout(sys.stderr):
        models = {"textlathe, compact": (student_directory, build_textlathe_predictor)}
        models |= prepare_peers(workspace, train)
        minilm_directory = prepare_minilm(workspace, train["label"].nunique())

    repeated_texts = np.array(test["text"].tolist() * workspace.config.repetition_count, object)
    texts_by_round = [texts.tolist() for texts in np.array_split(repeated_texts, ROUND_COUNT)]
    warmup_texts = select_first_texts(train["text"].tolist(), WARMUP_CHARACTERS)
    systems = {
        name: partial(predict_in_rounds, partial(builder, path), warmup_texts, texts_by_round)
        for name, (path, builder) in models.items()
    }
    build_minilm_predictor = partial(
        build_fastest_predictor,
        inference_baselines.build_int8_predictor,
        INT8_CONFIGS,
        minilm_directory,
        warmup_texts[::MINILM_STRIDE],
    )
    systems["MiniLM, ONNX Runtime int8"] = partial(
        predict_in_rounds,
        build_minilm_predictor,
        warmup_texts[::MINILM_STRIDE],
        [texts[::MINILM_STRIDE] for texts in texts_by_round],
    )
    runs = run_interleaved(systems, list(systems) * (1 + ROUND_COUNT))

    records = []
    for name, run in runs.items():
        record = {
            "system": name,
            "texts_per_second": float(np.median(run["throughputs"])),
            "lead": float(
                np.median(runs["textlathe, compact"]["throughputs"] / run["throughputs"])
            ),
        }
        if name in models:
            predictions = np.concatenate(run["probabilities"])[: len(test)]  # here, the labels
            record["accuracy"] = float(np.mean(predictions == test["label"]))
            record["megabytes"] = count_megabytes(models[name][0])
        records.append(record)
    records[0]["export_seconds"] = export_seconds
    teacher_results = json.loads((teacher_directory / "metrics.json").read_text(encoding="utf-8"))
    teacher_record = {
        "system": "textlathe, the original",
        "accuracy": teacher_results["evaluations"]["test"]["accuracy"],
        "megabytes": count_megabytes(teacher_directory),
    }
    return [*records, teacher_record]


CASES = {
    "compact-banking77": partial(compare_compact_model, "banking77"),
    "compact-20newsgroups": partial(compare_compact_model, "20newsgroups"),
}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="store the models in DIR and reuse them"
    )
    run_cases(CASES, parser, print_measurements)
