"""Compare prediction and generation throughput on a GPU with transformers, on the same weights.

    python benchmarks/gpu_inference.py DATA_DIR [CASE ...]

The systems are interleaved, each in its own process. The times include tokenization.
"""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import generation
import numpy as np
import pandas
import torch
import transformers
from fine_tuning_systems import MAX_TOKENS
from harness import build_parser, print_speedups, run_cases
from interleaving import run_interleaved

from textlathe import LanguageModel, TextClassifier, load
from textlathe.export.transformers.exporter import export_to_transformers
from textlathe.runtime.device import choose_device

WARMUP_ROUND_COUNT = 2
TIMED_ROUND_COUNT = 3
BASELINE_BATCH_SIZES = {"banking77": 512, "20newsgroups": 128}
# Throughput depends on the size of a model, and not on how long it was trained.
CLASSIFIER_OVERRIDES = {"encoder.training.steps": 1}
LANGUAGE_MODEL_OVERRIDES = {
    "model.layers": 8,
    "model.width": 512,
    "tokenizer.size": 16384,
    "training.steps": 2,
}


class Workload(NamedTuple):
    name: str
    texts: list[str]  # the inputs of one round
    item_count: int  # the texts classified, or the tokens generated, in one round
    builders: dict[str, Callable]  # by system name; each returns a function that takes texts


def repeat_calls(build_function, texts, end_round):
    function = build_function()
    while True:
        function(texts)
        end_round()


def build_textlathe_predictor(model_directory):
    return load(model_directory).predict_proba


def build_transformers_predictor(export_directory, batch_size, is_compiled):
    device = choose_device()
    tokenizer = transformers.AutoTokenizer.from_pretrained(export_directory)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        export_directory, dtype=device.dtype
    )
    model.to(device.torch_device)
    if is_compiled:
        model = torch.compile(model, dynamic=True)

    @torch.inference_mode()
    def predict_probabilities(texts):
        token_ids = tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        order = np.argsort([len(row) for row in token_ids])
        probabilities = []
        for start in range(0, len(order), batch_size):
            rows = [torch.tensor(token_ids[index]) for index in order[start : start + batch_size]]
            input_ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            input_ids = input_ids.to(device.torch_device)
            logits = model(input_ids=input_ids, attention_mask=input_ids > 0).logits
            probabilities.append(logits.float().softmax(dim=1))
        return torch.cat(probabilities).cpu().numpy()[np.argsort(order)]

    return predict_probabilities


def build_prediction_workloads(args, directory):
    """Train and export BERT-base, then yield a workload for each test file."""
    model_directory = directory / "model"
    export_directory = directory / "export"
    table = pandas.read_parquet(args.data_directory / "banking77" / "train.parquet")
    table = table.sample(1000, random_state=0)
    classifier = TextClassifier(recipe="bert", settings=CLASSIFIER_OVERRIDES)
    classifier.fit(table["text"], table["label"]).save(model_directory)
    export_to_transformers(model_directory, export_directory)

    for dataset_name, batch_size in BASELINE_BATCH_SIZES.items():
        test_path = args.data_directory / dataset_name / "test.parquet"
        texts = pandas.read_parquet(test_path)["text"].tolist()
        build_baseline = partial(build_transformers_predictor, export_directory, batch_size)
        builders = {
            "textlathe": partial(build_textlathe_predictor, model_directory),
            "transformers": partial(build_baseline, is_compiled=False),
        }
        if not args.quick:
            builders["transformers, compiled"] = partial(build_baseline, is_compiled=True)
        yield Workload(dataset_name, texts, len(texts), builders)


def build_generation_workloads(args, directory):
    """Train and export a language model, then yield a workload for each batch size."""
    model_directory = directory / "model"
    export_directory = directory / "export"
    device = choose_device()
    corpus_path = args.data_directory / "wikitext2" / "validation.txt"
    LanguageModel(settings=LANGUAGE_MODEL_OVERRIDES).fit(corpus_path).save(model_directory)
    export_to_transformers(model_directory, export_directory)

    build_baseline = partial(
        generation.build_transformers_generator, export_directory, device, device.dtype
    )
    builders = {
        "textlathe": partial(generation.build_textlathe_generator, str(model_directory), device),
        "transformers": partial(build_baseline, cache_implementation="dynamic"),
    }
    if not args.quick:
        # With a static cache, transformers compiles the decoding step to CUDA graphs.
        builders["transformers, compiled"] = partial(build_baseline, cache_implementation="static")
    prompts = generation.read_prompts(corpus_path)
    for batch in (prompts[:1], prompts):
        token_count = len(batch) * generation.NEW_TOKEN_COUNT
        yield Workload(f"batch of {len(batch)}", batch, token_count, builders)


def compare_throughput(build_workloads, args, directory):
    systems = {}
    item_counts = {}
    for workload in build_workloads(args, directory):
        for system_name, builder in workload.builders.items():
            name = f"{workload.name}: {system_name}"
            systems[name] = partial(repeat_calls, builder, workload.texts)
            item_counts[name] = workload.item_count
    records = run_interleaved(systems, list(systems) * TIMED_ROUND_COUNT, WARMUP_ROUND_COUNT)
    return [
        record | {"per_second": item_counts[name] / median(record["seconds"])}
        for name, record in records.items()
    ]


CASES = {
    "gpu-prediction": partial(compare_throughput, build_prediction_workloads),
    "gpu-generation": partial(compare_throughput, build_generation_workloads),
}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_speedups)
