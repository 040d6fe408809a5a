"""Measure the throughput, accuracy, latency and HTTP server of the default model.

    python benchmarks/inference.py DATA_DIR [CASE ...]

docs/benchmarks.md describes the method.
"""

import json
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import inference_baselines as baselines
import numpy as np
import pandas
from harness import (
    TEXTLATHE_COMMAND,
    build_parser,
    measure_seconds,
    measure_training,
    print_measurements,
    run_cases,
)
from http_load import Server
from interleaving import run_interleaved

from textlathe import load
from textlathe.data.inputs import InputBatch
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.hardware import detect_hardware


class DatasetConfig(NamedTuple):
    budget_seconds: int
    baseline_learning_rate: float
    baseline_epochs: int
    repetition_count: int  # how many times each test row is predicted


DATASETS = {
    "banking77": DatasetConfig(
        budget_seconds=120, baseline_learning_rate=2e-4, baseline_epochs=8, repetition_count=5
    ),
    "20newsgroups": DatasetConfig(
        budget_seconds=300, baseline_learning_rate=1e-4, baseline_epochs=2, repetition_count=1
    ),
}
BASELINE_RECIPE = """
cross_validate = false

[[members]]
kind = "encoder"
encoder = "sentence-transformers/all-MiniLM-L6-v2"
max_tokens = 256
head = "stock"
tune_embeddings = true
dropout = 0.1
training = {{ learning_rate = {learning_rate}, epochs = {epochs}, patience = 8 }}
"""
# Each baseline runs with the configuration that is fastest on the warmup texts.
INT8_CONFIGS = [
    {"batch_tokens": batch_tokens, "batch_per_core": batch_per_core}
    for batch_tokens in (256, 512, 1024, 2048)
    for batch_per_core in (False, True)
]
TORCH_CONFIGS = [{"batch_tokens": batch_tokens} for batch_tokens in (1024, 2048, 4096)]

PROBE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENGINES = ("int8", "float32", "torch")
EMBEDDED_CHARACTERS = 25_000  # in each round

ROUND_COUNT = 5
WARMUP_CHARACTERS = 60_000
MAX_COUNTED_CHARACTERS = 1000  # of one warmup text; the encoders truncate at about that length
PIPELINE_STRIDE = 20  # The BERT-base pipeline is slow, so it predicts only 5% of the texts.
COLD_START_COUNT = 7
SERVER_ROUND_COUNT = 4
SERVER_CLIENT_COUNT = 64
CONFIDENCE_TOLERANCE = 0.02  # between a response and predict_proba, whose batches differ

QUICK_ROW_COUNT = 600
QUICK_BUDGET_SECONDS = 30
QUICK_BASELINE_EPOCHS = 0.3


class Workspace:
    """The models of one data set. Each is trained or exported only if its directory is missing."""

    def __init__(self, dataset_name, args, temporary_directory):
        self.config = DATASETS[dataset_name]
        self.dataset_directory = args.data_directory / dataset_name
        self.is_quick = args.quick
        self.directory = temporary_directory
        if args.keep:
            self.directory = args.keep / (f"{dataset_name}-quick" if args.quick else dataset_name)
        self.directory.mkdir(parents=True, exist_ok=True)

        split_directory = self.directory if args.quick else self.dataset_directory
        self.train_path = split_directory / "train.parquet"
        self.test_path = split_directory / "test.parquet"
        if args.quick:
            self.read_split("train").to_parquet(self.train_path, index=False)
            self.read_split("test").to_parquet(self.test_path, index=False)

    def read_split(self, split):
        """Return the shuffled rows of a split, or a sample of them in a quick run."""
        table = pandas.read_parquet(self.dataset_directory / f"{split}.parquet")
        row_count = min(len(table), QUICK_ROW_COUNT) if self.is_quick else len(table)
        return table.sample(row_count, random_state=0)

    def prepare_model(self, has_budget=True, budget_seconds=None):
        """Return the directories of the default model and of its export."""
        budget_seconds = budget_seconds or self.config.budget_seconds
        name = f"timed-{budget_seconds}s" if has_budget else "untimed"
        model_directory = self.directory / name
        export_directory = self.directory / f"{name}-export"
        if not model_directory.exists():
            arguments = ["train", self.train_path]
            if self.is_quick:
                arguments += ["--time", f"{QUICK_BUDGET_SECONDS}s"]
            elif has_budget:
                arguments += ["--time", f"{budget_seconds}s"]
            measure_training([*arguments, "--test", self.test_path], model_directory)
        if not export_directory.exists():
            run_export(model_directory, export_directory)
        return model_directory, export_directory

    def prepare_probe_model(self):
        """Return the directory of an ngram member and a MiniLM probe, which is not exported."""
        model_directory = self.directory / "probe"
        if not model_directory.exists():
            members = ["--model", "ngram", "--model", "probe", "--encoder", PROBE_ENCODER]
            measure_training(["train", self.train_path, *members], model_directory)
        return model_directory

    def prepare_baseline(self):
        """Return the directory of a fine-tuned MiniLM in the transformers format and in int8."""
        baseline_directory = self.directory / "baseline"
        if not baseline_directory.exists():
            model_directory = self.directory / "tuned"
            if not (model_directory / "model.json").exists():
                self._train_baseline(model_directory)
            run_export(model_directory, baseline_directory, flags=["--format", "transformers"])
        int8_path = baseline_directory / baselines.INT8_FILE
        if not int8_path.exists():
            baselines.export_int8(baseline_directory, int8_path)
        return baseline_directory

    def _train_baseline(self, model_directory):
        recipe = BASELINE_RECIPE.format(
            learning_rate=self.config.baseline_learning_rate,
            epochs=QUICK_BASELINE_EPOCHS if self.is_quick else self.config.baseline_epochs,
        )
        recipe_path = self.directory / "baseline.toml"
        recipe_path.write_text(recipe, encoding="utf-8")
        measure_training(["train", self.train_path, "--recipe", recipe_path], model_directory)


def run_export(model_directory, output_directory, flags=()):
    arguments = ["export", model_directory, "--out", output_directory, *flags]
    subprocess.run([sys.executable, *TEXTLATHE_COMMAND, *arguments], check=True, stdout=sys.stderr)


def build_textlathe_predictor(export_directory):
    return load(export_directory).predict_proba


def build_fastest_predictor(build_predictor, configs, model_directory, texts):
    """Return the predictor for the one of configs that is fastest on texts."""

    def measure_config(config):
        predict = build_predictor(model_directory, **config)
        return min(measure_seconds(predict, texts) for _ in range(2))

    return build_predictor(model_directory, **min(configs, key=measure_config))


def predict_in_rounds(build_predictor, warmup_texts, texts_by_round, end_round):
    """Use the first round for the setup, and one further round for each of texts_by_round.

    The rounds are timed in this process, which excludes the latency of resuming it.
    """
    predict = build_predictor()
    predict(warmup_texts)
    probabilities = []
    throughputs = []
    for texts in texts_by_round:
        end_round()
        start_time = perf_counter()
        probabilities.append(predict(texts))
        throughputs.append(len(texts) / (perf_counter() - start_time))
    return {"throughputs": np.array(throughputs), "probabilities": probabilities}


def select_first_texts(texts, character_count):
    character_counts = [min(len(text), MAX_COUNTED_CHARACTERS) for text in texts]
    return texts[: np.searchsorted(np.cumsum(character_counts), character_count)]


def read_baseline_labels(baseline_directory):
    config = json.loads((baseline_directory / "config.json").read_text(encoding="utf-8"))
    labels_by_id = config["id2label"]
    return np.array([labels_by_id[str(index)] for index in range(len(labels_by_id))])


def evaluate_cascade(classifier, table):
    """Return the calibration error, and for each member the fraction of rows that reach it."""
    logits, stage_indices = classifier.run_cascade(InputBatch(table["text"].tolist()))
    probabilities = classifier.task.compute_probabilities(logits)
    metrics = classifier.task.compute_metrics(probabilities, list(table["label"]))
    results = {"calibration_error": metrics["calibration_error"]}
    for name in classifier.members:
        is_in_stage = np.array([name in stage.members for stage in classifier.stages])
        results[name] = is_in_stage[stage_indices].mean()
    return results


def compare_throughput(dataset_name, args, directory, *, has_budget, budget_seconds=None):
    """Compare the export's throughput and accuracy with MiniLM and a BERT-base pipeline."""
    workspace = Workspace(dataset_name, args, directory)
    model_directory, export_directory = workspace.prepare_model(has_budget, budget_seconds)
    baseline_directory = workspace.prepare_baseline()
    test = workspace.read_split("test")
    repeated_texts = np.array(test["text"].tolist() * workspace.config.repetition_count, object)
    texts_by_round = [texts.tolist() for texts in np.array_split(repeated_texts, ROUND_COUNT)]
    warmup_texts = select_first_texts(
        workspace.read_split("train")["text"].tolist(), WARMUP_CHARACTERS
    )

    build_baseline = partial(
        build_fastest_predictor, model_directory=baseline_directory, texts=warmup_texts
    )
    builders = {
        "textlathe": partial(build_textlathe_predictor, export_directory),
        "MiniLM, ONNX Runtime int8": partial(
            build_baseline, baselines.build_int8_predictor, INT8_CONFIGS
        ),
        "MiniLM, torch": partial(build_baseline, baselines.build_torch_predictor, TORCH_CONFIGS),
    }
    systems = {
        name: partial(predict_in_rounds, builder, warmup_texts, texts_by_round)
        for name, builder in builders.items()
    }
    systems["BERT-base pipeline"] = partial(
        predict_in_rounds,
        baselines.build_bert_pipeline,
        warmup_texts[:8],
        [texts[::PIPELINE_STRIDE] for texts in texts_by_round],
    )
    runs = run_interleaved(systems, list(systems) * (1 + ROUND_COUNT))

    classifier = load(export_directory)
    baseline_labels = read_baseline_labels(baseline_directory)
    records = []
    for name, run in runs.items():
        record = {
            "system": name,
            "texts_per_second": float(np.median(run["throughputs"])),
            "lead": float(np.median(runs["textlathe"]["throughputs"] / run["throughputs"])),
        }
        if name in builders:  # The pipeline returns no predictions.
            labels = classifier.classes_ if name == "textlathe" else baseline_labels
            probabilities = np.concatenate(run["probabilities"])[: len(test)]
            predictions = labels[probabilities.argmax(axis=1)]
            record["accuracy"] = float(np.mean(predictions == test["label"]))
        if name == "textlathe":
            record |= evaluate_cascade(classifier.classifier_, test)
        records.append(record)

    results = json.loads((model_directory / "metrics.json").read_text(encoding="utf-8"))
    accuracy_before_export = results["evaluations"]["test"]["accuracy"]
    records.append({"system": "the whole stack, as trained", "accuracy": accuracy_before_export})
    return records


def run_predict_command(model_directory, text):
    command = [sys.executable, *TEXTLATHE_COMMAND, "predict", model_directory, "-"]
    subprocess.run(command, input=text.encode(), capture_output=True, check=True)


def run_predict_script(model_directory, text):
    script = "import sys, textlathe; textlathe.load(sys.argv[1]).predict([sys.argv[2]])"
    subprocess.run([sys.executable, "-c", script, model_directory, text], check=True)


def measure_cold_prediction(args, directory):
    """Time one text in a new process, with a model that was not exported."""
    workspace = Workspace("banking77", args, directory)
    model_directory = workspace.prepare_probe_model()
    assert len(load(model_directory).classifier_.members) == 2, "The stack dropped a member."
    systems = {
        "cold CLI": partial(run_predict_command, model_directory),
        "cold Python": partial(run_predict_script, model_directory),
    }
    seconds = defaultdict(list)
    for text in workspace.read_split("test")["text"].tolist()[:COLD_START_COUNT]:
        for name, predict in systems.items():
            seconds[name].append(measure_seconds(predict, text))
    return [{"system": name, "seconds": np.median(seconds[name])} for name in systems]


def compare_engines(dataset_name, args, directory):
    """Embed the same texts with MiniLM on each engine, in alternation."""
    texts = Workspace(dataset_name, args, directory).read_split("train")["text"].tolist()
    inputs = InputBatch(select_first_texts(texts, EMBEDDED_CHARACTERS))
    encoder = open_encoder(PROBE_ENCODER)
    tokens = encoder.tokenizer(inputs)
    networks = {
        engine: open_embedder(encoder, detect_hardware("cpu"), inputs, engine=engine).network
        for engine in ENGINES
    }
    assert networks["int8"].is_int8, "int8 failed its check."
    seconds = defaultdict(list)
    for _ in range(ROUND_COUNT):  # The median discards the first round's warmup.
        for engine, network in networks.items():
            seconds[engine].append(measure_seconds(network.run, tokens))
    return [
        {
            "system": engine,
            "texts_per_second": len(inputs) / np.median(seconds[engine]),
            "lead": np.median(np.divide(seconds[engine], seconds["int8"])),
        }
        for engine in ENGINES
    ]


def measure_latency(args, directory):
    """Time one text in a new process, for the first and last cascade stages, and in a warm one."""
    workspace = Workspace("banking77", args, directory)
    _, export_directory = workspace.prepare_model()
    texts = workspace.read_split("test")["text"].tolist()[:1000]
    classifier = load(export_directory)
    _, stage_indices = classifier.classifier_.run_cascade(InputBatch(texts))
    texts_by_stage = {"first": texts[stage_indices.argmin()], "last": texts[stage_indices.argmax()]}

    records = []
    for stage, text in texts_by_stage.items():
        predict = partial(run_predict_command, export_directory)
        seconds = [measure_seconds(predict, text) for _ in range(COLD_START_COUNT)]
        records.append({"system": f"cold CLI, {stage} stage", "seconds": np.median(seconds)})
    milliseconds = [1000 * measure_seconds(classifier.predict_proba, [text]) for text in texts]
    records.append(
        {
            "system": "warm",
            "median_ms": np.median(milliseconds),
            "p95_ms": np.percentile(milliseconds, 95),
        }
    )
    return records


def count_incorrect_responses(responses, labels, probabilities):
    """Count the responses that differ from probabilities, which has a row for each body."""
    incorrect_count = 0
    for response in responses:
        (result,) = json.loads(response.content)["predictions"]
        expected = probabilities[response.body_index]
        if (
            result["prediction"] != labels[expected.argmax()]
            or abs(result["confidence"] - expected.max()) > CONFIDENCE_TOLERANCE
        ):
            incorrect_count += 1
    return incorrect_count


def compare_server_batching(args, directory):
    """Load the server with and without batching, for one minute each in interleaved rounds."""
    workspace = Workspace("banking77", args, directory)
    _, export_directory = workspace.prepare_model()
    texts = workspace.read_split("test")["text"].tolist()
    classifier = load(export_directory)
    probabilities = classifier.predict_proba(texts)
    bodies = [{"texts": [text]} for text in texts]
    round_seconds = 3 if args.quick else 15

    responses = defaultdict(list)
    gigabytes = defaultdict(list)  # after each round
    command = [*TEXTLATHE_COMMAND, "serve", export_directory]
    with Server(command) as batched, Server([*command, "--max-batch", 1]) as unbatched:
        servers = {"batched": batched, "unbatched": unbatched}
        for _ in range(SERVER_ROUND_COUNT):
            for name, server in servers.items():
                responses[name] += server.generate_load(
                    "/predict", bodies, SERVER_CLIENT_COUNT, seconds=round_seconds
                )
                gigabytes[name].append(server.resident_gigabytes)

    records = []
    for name in servers:
        milliseconds = [1000 * response.latency_seconds for response in responses[name]]
        incorrect_count = count_incorrect_responses(
            responses[name], classifier.classes_, probabilities
        )
        records.append(
            {
                "system": name,
                "requests_per_second": len(responses[name]) / (SERVER_ROUND_COUNT * round_seconds),
                "lead": len(responses["batched"]) / len(responses[name]),
                "p95_ms": np.percentile(milliseconds, 95),
                "wrong": float(incorrect_count),  # print_measurements shows only floats
                "first_gigabytes": gigabytes[name][0],
                "last_gigabytes": gigabytes[name][-1],
            }
        )
    return records


CASES = {
    "predict-banking77": partial(compare_throughput, "banking77", has_budget=True),
    "predict-20newsgroups": partial(compare_throughput, "20newsgroups", has_budget=True),
    "predict-banking77-10m": partial(
        compare_throughput, "banking77", has_budget=True, budget_seconds=600
    ),
    "predict-banking77-untimed": partial(compare_throughput, "banking77", has_budget=False),
    "predict-20newsgroups-untimed": partial(compare_throughput, "20newsgroups", has_budget=False),
    "embed-banking77": partial(compare_engines, "banking77"),
    "embed-20newsgroups": partial(compare_engines, "20newsgroups"),
    "cold-prediction": measure_cold_prediction,
    "latency": measure_latency,
    "server": compare_server_batching,
}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="store the models in DIR and reuse them"
    )
    run_cases(CASES, parser, print_measurements)
