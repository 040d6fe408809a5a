"""Compare the fixed-window models with plain PyTorch, and the greedy tokenizer with pygtrie.

    python benchmarks/window_models.py DATA_DIR [CASE ...]

docs/benchmarks.md describes the method.
"""

import math
from collections import defaultdict
from functools import partial
from itertools import count
from statistics import median
from time import perf_counter
from unittest import mock

import numpy as np
import pygtrie
import torch
from harness import TEXTLATHE_COMMAND, build_parser, measure_process, run_cases
from interleaving import run_interleaved
from torch import nn

from textlathe import LanguageModel
from textlathe.data.corpus.reading import convert_to_corpus
from textlathe.data.corpus.sequence_packing import SlidingWindowPacking
from textlathe.data.corpus.token_stream import tokenize_corpus
from textlathe.data.tokenization.training import TokenizerConfig, train_tokenizer
from textlathe.runtime.allocator import disable_heap_trimming
from textlathe.runtime.device import choose_device
from textlathe.training.optim.optimizer import Optimizer

# The sizes of the recipe window-residual.
BATCH_SIZE = 512
CONTEXT_LENGTH = 10
HIDDEN_SIZE = 100
INTERMEDIATE_SIZE = 1028
BLOCK_COUNT = 4
VOCABULARY_SIZE = 65536  # without the special token
MAX_TOKEN_BYTES = 30

VALIDATION_BATCH_SIZE = 64
WARMUP_STEP_COUNT = 3
SAMPLED_SOFTMAX_OVERRIDES = {"softmax_samples": 2048, "training.sparse_updates": True}
# With those overrides, textlathe takes this many steps for each step of the baseline. With 1.25,
# it did not reach the baseline's perplexity.
SAMPLED_STEP_RATIO = 2


def get_corpus_path(args, split):
    return args.data_directory / "linuxdoc" / f"{split}.parquet"


def read_corpus(args, split):
    return convert_to_corpus(get_corpus_path(args, split), lambda message: None, ["text"])


def train_greedy_tokenizer(corpus):
    tokenizer = train_tokenizer(corpus, TokenizerConfig(kind="greedy", size=VOCABULARY_SIZE))
    assert len(tokenizer) == VOCABULARY_SIZE + 1
    return tokenizer


def train_with_textlathe(
    train_path,
    validation_path,
    tokenizer_path,
    *,
    step_count,
    overrides,
    steps_per_round,
    end_round,
):
    """Train the recipe through the public API. The first round includes all of the setup."""
    original_step = Optimizer.step
    step_numbers = count(1)

    def run_step(*args, **kwargs):
        original_step(*args, **kwargs)
        if next(step_numbers) % steps_per_round == 0:
            end_round()

    common_overrides = {
        "training.steps": step_count,
        "training.validate_every": step_count,
        "data.document_tokens": 0,
    }
    model = LanguageModel(
        recipe="window-residual",
        tokenizer=tokenizer_path,
        settings=common_overrides | overrides,
        text="text",
        verbose=False,
    )
    with mock.patch.object(Optimizer, "step", run_step):
        model.fit(train_path, validation_path)
    return {"perplexity": model.results_["evaluations"]["validation"]["perplexity"]}


class ResidualWindowModel(nn.Module):
    """The network of the recipe window-residual, in plain PyTorch."""

    def __init__(self, vocabulary_size):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, HIDDEN_SIZE)
        self.stem = nn.Linear(CONTEXT_LENGTH * HIDDEN_SIZE, HIDDEN_SIZE)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(HIDDEN_SIZE, INTERMEDIATE_SIZE),
                nn.ReLU(),
                nn.Linear(INTERMEDIATE_SIZE, HIDDEN_SIZE),
            )
            for _ in range(BLOCK_COUNT)
        )
        nn.init.uniform_(self.embedding.weight, -0.001, 0.001)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, windows):
        """Return the mean loss of windows, [rows, CONTEXT_LENGTH + 1], that end in their target."""
        hidden_states = self.stem(self.embedding(windows[:, :-1]).flatten(1)).relu()
        for block in self.blocks:
            hidden_states = hidden_states + block(hidden_states)
        logits = hidden_states @ self.embedding.weight.T
        return nn.functional.cross_entropy(logits, windows[:, -1])


def train_with_pytorch(
    train_ids,
    validation_ids,
    vocabulary_size,
    *,
    step_count,
    steps_per_round,
    end_round,
    tune_allocator=False,
):
    """Train in float32 with full logits and Adam. tune_allocator applies textlathe's setting."""
    if tune_allocator:
        disable_heap_trimming()
    torch.manual_seed(123)
    device = choose_device().torch_device

    def build_windows(token_ids):
        padding = [vocabulary_size - 1] * CONTEXT_LENGTH  # The special token has the last ID.
        padded_ids = torch.tensor(padding + token_ids.tolist(), device=device)
        return padded_ids.unfold(0, CONTEXT_LENGTH + 1, 1)

    train_windows = build_windows(train_ids)
    validation_windows = build_windows(validation_ids)
    model = ResidualWindowModel(vocabulary_size).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    scheduler = torch.optim.lr_scheduler.LinearLR(
        optimizer, start_factor=1, end_factor=0.001, total_iters=step_count
    )
    for step in range(1, step_count + 1):
        row_indices = torch.randint(len(train_windows), (BATCH_SIZE,))
        model(train_windows[row_indices]).backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if step % steps_per_round == 0:
            end_round()
    with torch.no_grad():
        batches = validation_windows.split(VALIDATION_BATCH_SIZE)
        total_loss = sum(model(batch).item() * len(batch) for batch in batches)
    return {"perplexity": math.exp(total_loss / len(validation_windows))}


def build_training_loops(args, directory):
    """Return textlathe's training function and the baseline's, bound to the same tokens."""
    train_corpus = read_corpus(args, "train")
    tokenizer = train_greedy_tokenizer(train_corpus)
    tokenizer.save(directory)
    packing = SlidingWindowPacking(tokenizer, CONTEXT_LENGTH)
    train_ids = np.array(tokenize_corpus(train_corpus, packing).ids)
    validation_ids = np.array(tokenize_corpus(read_corpus(args, "validation"), packing).ids)
    train_textlathe = partial(
        train_with_textlathe,
        train_path=get_corpus_path(args, "train"),
        validation_path=get_corpus_path(args, "validation"),
        tokenizer_path=directory / "vocabulary.jsonl",
    )
    train_baseline = partial(train_with_pytorch, train_ids, validation_ids, len(tokenizer))
    return train_textlathe, train_baseline


def compare_step_time(args, directory):
    """Compare the mean time of a training step with the full softmax."""
    step_count = 60
    train_textlathe, train_baseline = (
        partial(train, step_count=step_count, steps_per_round=1)
        for train in build_training_loops(args, directory)
    )
    systems = {
        "textlathe": partial(train_textlathe, overrides={}),
        "plain PyTorch": train_baseline,
        "textlathe, float32": partial(train_textlathe, overrides={"training.precision": "float32"}),
        "plain PyTorch, with our allocator": partial(train_baseline, tune_allocator=True),
    }
    records = run_interleaved(systems, list(systems) * step_count)
    return [
        record | {"seconds": float(np.mean(record["seconds"][WARMUP_STEP_COUNT:]))}
        for record in records.values()
    ]


def compare_time_to_perplexity(args, directory):
    """Compare the time of the training steps that reach the baseline's validation perplexity."""
    train_textlathe, train_baseline = build_training_loops(args, directory)
    round_count = 40
    baseline_steps_per_round = 4 if args.quick else 15
    steps_per_round = SAMPLED_STEP_RATIO * baseline_steps_per_round
    systems = {
        "textlathe, sampled and sparse": partial(
            train_textlathe,
            step_count=round_count * steps_per_round,
            steps_per_round=steps_per_round,
            overrides=SAMPLED_SOFTMAX_OVERRIDES,
        ),
        "plain PyTorch": partial(
            train_baseline,
            step_count=round_count * baseline_steps_per_round,
            steps_per_round=baseline_steps_per_round,
        ),
    }
    records = run_interleaved(systems, list(systems) * (round_count + 1))
    for name, record in records.items():
        # The first round includes the setup, so it counts as the mean of the others. The extra
        # last round is the validation.
        record["seconds"] = round_count * float(np.mean(record["seconds"][1:-1]))
        record["steps"] = systems[name].keywords["step_count"]
    return list(records.values())


def compare_tokenization(args, directory):
    """Time textlathe from the corpus to a file of IDs, and pygtrie on documents in memory."""
    corpus = read_corpus(args, "train")
    tokenizer = train_greedy_tokenizer(corpus)
    if args.quick:
        corpus, _ = corpus.split_documents(300, seed=0)
    documents = defaultdict(bytes)
    for chunk in corpus.iterate_chunks():
        documents[chunk.document_index] += chunk.text.encode()
    trie = pygtrie.Trie((token, token_id) for token_id, token in enumerate(tokenizer.entries))

    def tokenize_with_textlathe():
        packing = SlidingWindowPacking(tokenizer, CONTEXT_LENGTH)
        return tokenize_corpus(corpus, packing, use_cache=False).ids

    def tokenize_with_pygtrie():
        token_ids = []
        for document in documents.values():
            offset = 0
            while offset < len(document):
                token, token_id = trie.longest_prefix(document[offset : offset + MAX_TOKEN_BYTES])
                token_ids.append(token_id)
                offset += len(token)
            token_ids.append(len(tokenizer.entries))  # the special token
        return token_ids

    systems = {"textlathe": tokenize_with_textlathe, "pygtrie": tokenize_with_pygtrie}
    seconds = defaultdict(list)
    outputs = {}
    for _ in range(3):
        for name, tokenize in systems.items():
            start_time = perf_counter()
            outputs[name] = tokenize()
            seconds[name].append(perf_counter() - start_time)
    assert np.array_equal(outputs["textlathe"], outputs["pygtrie"])
    return [
        {"system": name, "seconds": median(seconds[name]), "bytes": corpus.byte_count}
        for name in systems
    ]


def run_ablation_sweep(args, directory):
    """Run `lm sweep --quick`, and return a record for the sweep and one for each model."""
    command = [*TEXTLATHE_COMMAND, "lm", "sweep", get_corpus_path(args, "train")]
    command += ["--text", "text", "--quick"]
    if args.quick:
        command += ["--set", "training.steps=1000"]
    command += ["--out", directory / "sweep", "--json"]
    start_time = perf_counter()
    comparison, gigabytes = measure_process(command, TEXTLATHE_CACHE=str(directory / "cache"))
    seconds = perf_counter() - start_time
    sweep_record = {"system": "the whole sweep", "seconds": seconds, "gigabytes": gigabytes}
    model_records = [
        {
            "system": run["name"],
            **run["scores"],
            "seconds": run["seconds"],
            "parameters": run["parameters"],
            "gradients": run["inspection"]["gradients"],
            "attention": run["inspection"]["attention"],
        }
        for run in comparison["runs"]
    ]
    return [sweep_record, *model_records]


CASES = {
    "window-step": compare_step_time,
    "window-perplexity": compare_time_to_perplexity,
    "window-tokenizing": compare_tokenization,
    "window-ladder": run_ablation_sweep,
}


def print_records(case_name, records):
    print(f"\n{case_name}")
    for record in records:
        line = f"  {record['system']:36}{record['seconds']:9.3f} s"
        if case_name != "window-ladder":  # The sweep has no baseline.
            line += f"{record['seconds'] / records[0]['seconds']:7.2f}x"
        for key in ("perplexity", "gigabytes"):
            if key in record:
                line += f"  {key} {record[key]:.1f}"
        print(line)


if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_records)
