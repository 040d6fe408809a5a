"""Time every feature on the command line, in Python and over HTTP, against a baseline.

    python benchmarks/feature_matrix.py DATA_DIR [CASE ...] [--only WORD ...]

The baselines are in feature_matrix_baselines.py. The texts are paragraphs of the Linux
documentation, labeled by their directory. No default of the classifier was chosen on them.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import feature_matrix_baselines as baselines
import pandas
from harness import (
    BENCHMARK_DIRECTORY,
    TEXTLATHE_COMMAND,
    build_parser,
    build_set_flags,
    measure_seconds,
    print_measurements,
    run_cases,
)
from http_load import Server
from inference_baselines import INT8_FILE

from textlathe import TextClassifier, load

BASELINE_COMMAND = [BENCHMARK_DIRECTORY / "feature_matrix_baselines.py"]
LABEL_COUNT = 8
SMALL_ROW_COUNT = 300
PROMPT = "The scheduler picks the next task"
TRAINING_WORKLOADS = [("ngram", "small"), ("ngram", "large"), ("probe", "small")]  # model, table
# A comparison ends at whichever of these limits it reaches first.
MAX_ROUND_COUNT = 5
MAX_COMPARISON_SECONDS = 6
# For each classifier of Workspace.prepare_model, the engine and the model of its baseline.
CLASSIFIER_BASELINES = {
    "ngram": ("ngram", "baseline_ngram"),
    "encoder": ("in_torch", "baseline_encoder"),
    "exported": ("int8", "baseline_int8"),
}


class Comparison(NamedTuple):
    name: str
    run_textlathe: Callable
    run_baseline: Callable


class ClassifierPair(NamedTuple):
    model_directory: Path
    baseline_engine: str
    baseline_path: Path


def run_python(arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


@cache
def get_temporary_directory():
    """Return a TemporaryDirectory that all cases share. It is deleted when the process exits."""
    return tempfile.TemporaryDirectory()


def reset_cache():
    """Set TEXTLATHE_CACHE to a new, empty directory, and return that directory."""
    os.environ["TEXTLATHE_CACHE"] = tempfile.mkdtemp(dir=get_temporary_directory().name)
    return Path(os.environ["TEXTLATHE_CACHE"])


def read_paragraphs(data_directory):
    """Return the shuffled paragraphs of the LABEL_COUNT largest directories of linuxdoc."""
    documents = pandas.read_parquet(data_directory / "linuxdoc" / "train.parquet")
    paragraphs = documents["text"].str.split("\n\n")
    labels = documents["path"].str.split("/").str[0]
    table = pandas.DataFrame({"text": paragraphs, "label": labels}).explode("text")
    table = table[table["text"].str.len().between(60, 1000)].sample(frac=1, random_state=0)
    return table[table["label"].isin(table["label"].value_counts().index[:LABEL_COUNT])]


class Workspace:
    """The input files and models of all cases. A model is created on first use.

    The keys of tables, csv_paths and corpus_paths appear in the names of saved results.
    """

    def __init__(self, args):
        parent_directory = Path(args.keep or get_temporary_directory().name)
        directory = parent_directory / ("wide-quick" if args.quick else "wide")
        directory.mkdir(parents=True, exist_ok=True)

        table = read_paragraphs(args.data_directory)
        large_row_count = 600 if args.quick else 4000
        self.tables = {
            # for training
            "small": table[:SMALL_ROW_COUNT],
            "large": table[-large_row_count:],
            # for prediction
            "one": table[SMALL_ROW_COUNT : SMALL_ROW_COUNT + 1],
            "new": table[SMALL_ROW_COUNT : SMALL_ROW_COUNT + large_row_count],
            # for `inspect`
            "huge": table,
        }
        self.texts = self.tables["new"]["text"].tolist()
        self.csv_paths = {name: directory / f"{name}.csv" for name in self.tables}
        for name, path in self.csv_paths.items():
            self.tables[name].to_csv(path, index=False)
        paragraph_counts = {"page": 10, "book": 60 if args.quick else 120}
        self.corpus_paths = {name: directory / f"{name}.txt" for name in paragraph_counts}
        for name, path in self.corpus_paths.items():
            path.write_text("\n\n".join(self.texts[: paragraph_counts[name]]), encoding="utf-8")

        self._directory = directory
        self._budget = "20s" if args.quick else "1m"

    def prepare_model(self, name):
        """Return the path of the model called name, after creating it if it does not exist."""
        if name == "baseline_int8":  # a file in the directory of the float32 model
            path = self.prepare_model("baseline_encoder")
            output_path = path / INT8_FILE
        else:
            path = output_path = self._directory / name
        if not output_path.exists():
            run_python([*self._build_model_command(name), output_path])
        return path

    def prepare_classifier_pair(self, name):
        engine, baseline_name = CLASSIFIER_BASELINES[name]
        return ClassifierPair(self.prepare_model(name), engine, self.prepare_model(baseline_name))

    def _build_model_command(self, name):
        """Return the command that creates a model, without its last argument, the output path."""
        train = [*TEXTLATHE_COMMAND, "train", self.csv_paths["large"]]
        export = [*TEXTLATHE_COMMAND, "export"]
        match name:
            case "default":
                return [*train, "--time", self._budget, "--out"]
            case "exported":
                return [*export, self.prepare_model("default"), "--out"]
            case "ngram":
                return [*train, "--model", "ngram", "--out"]
            case "encoder":
                flags = build_set_flags(["encoder.head=stock", "encoder.training.steps=60"])
                return [
                    *train,
                    "--model",
                    "encoder",
                    "--encoder",
                    baselines.MINILM,
                    *flags,
                    "--out",
                ]
            case "language_model":
                flags = [
                    "--validation",
                    self.corpus_paths["page"],
                    "--from",
                    "distilbert/distilgpt2",
                ]
                flags += build_set_flags(["training.steps=1", "training.step_rows=1"])
                return [
                    *TEXTLATHE_COMMAND,
                    "lm",
                    "train",
                    self.corpus_paths["book"],
                    *flags,
                    "--out",
                ]
            case "baseline_ngram":
                return [*BASELINE_COMMAND, "train", "ngram", self.csv_paths["large"]]
            case "baseline_encoder":
                return [*export, self.prepare_model("encoder"), "--format", "transformers", "--out"]
            case "baseline_int8":
                return [*BASELINE_COMMAND, "export", self.prepare_model("baseline_encoder")]
            case "baseline_language_model":
                return [*export, self.prepare_model("language_model"), "--out"]
        raise ValueError(f"There is no model called {name!r}.")


def build_command_comparison(name, arguments, baseline_arguments, output_name=None):
    """Compare two commands. With output_name, each run gets an empty cache and an output path."""

    def run_command(command, output_flags):
        if output_name:
            command = [*command, *output_flags, reset_cache() / output_name]
        run_python(command)

    return Comparison(
        name,
        partial(run_command, [*TEXTLATHE_COMMAND, *arguments], output_flags=["--out"]),
        partial(run_command, [*BASELINE_COMMAND, *baseline_arguments], output_flags=[]),
    )


def iterate_cli_comparisons(workspace, is_selected):
    """Yield comparisons in which each run starts a new process."""
    csv_paths = workspace.csv_paths
    prepare_model = workspace.prepare_model
    for size in ("small", "huge"):
        arguments = ["inspect", csv_paths[size]]
        yield build_command_comparison(f"inspect, {size}", arguments, arguments)
    for kind, size in TRAINING_WORKLOADS:
        encoder_flags = ["--encoder", baselines.MINILM] if kind == "probe" else []
        yield build_command_comparison(
            f"train {kind}, {size}",
            ["train", csv_paths[size], "--model", kind, *encoder_flags],
            ["train", kind, csv_paths[size]],
            output_name="out",
        )
    for model_name, size in product(CLASSIFIER_BASELINES, ("one", "new")):
        if is_selected(name := f"predict {model_name}, {size}"):
            pair = workspace.prepare_classifier_pair(model_name)
            yield build_command_comparison(
                name,
                ["predict", pair.model_directory, csv_paths[size]],
                ["predict", pair.baseline_engine, pair.baseline_path, csv_paths[size]],
                output_name="out.csv",
            )
    if is_selected(name := "evaluate exported, new"):
        yield build_command_comparison(
            name,
            ["evaluate", prepare_model("exported"), csv_paths["new"]],
            ["evaluate", "int8", prepare_model("baseline_int8"), csv_paths["new"]],
        )
    if is_selected(name := "export"):
        yield build_command_comparison(
            name,
            ["export", prepare_model("encoder")],
            ["export", prepare_model("baseline_encoder")],
            output_name="out",
        )
    if is_selected(name := "lm generate"):
        yield build_command_comparison(
            name,
            ["lm", "generate", prepare_model("language_model"), PROMPT, "--max-tokens", 100],
            ["generate", prepare_model("baseline_language_model"), PROMPT, 100],
        )
    if is_selected(name := "lm evaluate, book"):
        corpus_path = workspace.corpus_paths["book"]
        yield build_command_comparison(
            name,
            ["lm", "evaluate", prepare_model("language_model"), corpus_path],
            ["perplexity", prepare_model("baseline_language_model"), corpus_path],
        )


def fit_classifier(kind, texts, labels):
    reset_cache()
    encoder = baselines.MINILM if kind == "probe" else None
    TextClassifier(model=kind, encoder=encoder, verbose=False).fit(texts, labels)


def predict_individually(predict, texts):
    return [predict([text]) for text in texts]


def iterate_python_comparisons(workspace, is_selected):
    """Yield comparisons of calls in this process, with the models already loaded."""
    for kind, size in TRAINING_WORKLOADS:
        table = workspace.tables[size]
        yield Comparison(
            f"fit {kind}, {size}",
            partial(fit_classifier, kind, table["text"], table["label"]),
            partial(baselines.FIT_FUNCTIONS[kind], table["text"], table["label"]),
        )

    texts = workspace.texts

    @lru_cache(maxsize=1)
    def load_classifiers(model_name):
        pair = workspace.prepare_classifier_pair(model_name)
        predict_baseline = baselines.load_predictor(pair.baseline_engine, pair.baseline_path)
        return load(pair.model_directory), predict_baseline

    for model_name in CLASSIFIER_BASELINES:
        if is_selected(name := f"predict {model_name}, one by one"):
            classifier, predict_baseline = load_classifiers(model_name)
            yield Comparison(
                name,
                partial(predict_individually, classifier.predict_proba, texts[:100]),
                partial(predict_individually, predict_baseline, texts[:100]),
            )
        if is_selected(name := f"predict {model_name}, 1,000"):
            classifier, predict_baseline = load_classifiers(model_name)
            yield Comparison(
                name,
                partial(classifier.predict_proba, texts[:1000]),
                partial(predict_baseline, texts[:1000]),
            )
    if is_selected(name := "explain, 10"):
        classifier, predict_baseline = load_classifiers("exported")
        yield Comparison(
            name,
            partial(classifier.explain, texts[:10]),
            partial(baselines.explain_texts, predict_baseline, texts[:10]),
        )

    @cache
    def load_language_models():
        baseline_directory = workspace.prepare_model("baseline_language_model")
        language_model = load(workspace.prepare_model("language_model"))
        return language_model, *baselines.load_language_model(baseline_directory)

    for max_tokens in (10, 100):
        if is_selected(name := f"generate, {max_tokens} tokens"):
            language_model, baseline_model, tokenizer = load_language_models()
            yield Comparison(
                name,
                partial(language_model.generate, PROMPT, max_tokens=max_tokens, seed=0),
                partial(baselines.generate_text, baseline_model, tokenizer, PROMPT, max_tokens),
            )
    for size, path in workspace.corpus_paths.items():
        if is_selected(name := f"lm evaluate, {size}"):
            language_model, baseline_model, tokenizer = load_language_models()
            text = path.read_text(encoding="utf-8")
            yield Comparison(
                name,
                partial(language_model.evaluate, [text]),
                partial(baselines.compute_total_loss, baseline_model, tokenizer, text),
            )


def serve_one_request(command, body):
    with Server(command) as server:
        server.post_json("/predict", body)


def iterate_load_comparisons(commands, path, loads):
    """Compare the servers of commands under each of loads. They stop after the last comparison."""
    with Server(commands[0]) as server, Server(commands[1]) as baseline_server:
        for name, (bodies, client_count, request_count) in loads.items():
            options = {"client_count": client_count, "request_count": request_count}
            yield Comparison(
                name,
                partial(server.generate_load, path, bodies, **options),
                partial(baseline_server.generate_load, path, bodies, **options),
            )


def iterate_http_comparisons(workspace, is_selected):
    """Yield comparisons of servers."""

    def build_commands(model_name, engine, baseline_name):
        return (
            [*TEXTLATHE_COMMAND, "serve", workspace.prepare_model(model_name)],
            [*BASELINE_COMMAND, "serve", engine, workspace.prepare_model(baseline_name)],
        )

    bodies = [{"texts": [text]} for text in workspace.texts]
    if is_selected(name := "start, answer and stop"):
        commands = build_commands("exported", "int8", "baseline_int8")
        yield Comparison(
            name, *(partial(serve_one_request, command, bodies[0]) for command in commands)
        )

    loads = {  # bodies, client count, request count
        "predict, 1 client": (bodies, 1, 200),
        "predict, 64 clients": (bodies, 64, 1000),
        "predict, 500 texts": ([{"texts": workspace.texts[:500]}], 1, 1),
    }
    if any(map(is_selected, loads)):
        commands = build_commands("exported", "int8", "baseline_int8")
        yield from iterate_load_comparisons(commands, "/predict", loads)

    bodies = [{"prompt": PROMPT, "max_tokens": 40, "seed": 0}]
    loads = {f"generate, {count} at once": (bodies, count, count) for count in (1, 8)}
    if any(map(is_selected, loads)):
        commands = build_commands("language_model", "language", "baseline_language_model")
        yield from iterate_load_comparisons(commands, "/generate", loads)


def measure_comparison(comparison, max_round_count, max_seconds):
    """Return the median times and the median speedup over interleaved rounds."""
    seconds = []
    baseline_seconds = []
    speedups = []
    for _ in range(max_round_count):
        seconds.append(measure_seconds(comparison.run_textlathe))
        baseline_seconds.append(measure_seconds(comparison.run_baseline))
        speedups.append(baseline_seconds[-1] / seconds[-1])
        if sum(seconds) + sum(baseline_seconds) >= max_seconds:
            break
    return {
        "system": comparison.name,
        "seconds": median(seconds),
        "peer_seconds": median(baseline_seconds),
        "lead": median(speedups),
    }


def run_comparisons(iterate_comparisons, args, directory, *, needs_warmup):
    def is_selected(name):
        return not args.only or any(word in name for word in args.only)

    records = []
    # The iterators test is_selected too, so that they create and load only the necessary models.
    for comparison in iterate_comparisons(Workspace(args), is_selected):
        if not is_selected(comparison.name):
            continue
        if needs_warmup:
            comparison.run_textlathe()
            comparison.run_baseline()
        round_count = 1 if args.quick else MAX_ROUND_COUNT
        records.append(measure_comparison(comparison, round_count, args.max_seconds))
    return records


CASES = {
    "wide-cli": partial(run_comparisons, iterate_cli_comparisons, needs_warmup=False),
    "wide-python": partial(run_comparisons, iterate_python_comparisons, needs_warmup=True),
    "wide-http": partial(run_comparisons, iterate_http_comparisons, needs_warmup=True),
}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="store the models in DIR and reuse them"
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="WORD",
        help="run only the comparisons whose names contain WORD, and save no results",
    )
    parser.add_argument(
        "--max-seconds",
        type=float,
        default=MAX_COMPARISON_SECONDS,
        help="start no further round of a comparison after this time (default: %(default)s)",
    )
    run_cases(CASES, parser, print_measurements)
