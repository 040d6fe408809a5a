"""Compare the training throughput of BERT-base and the BiLSTM with their baselines.

    python benchmarks/fine_tuning.py DATA_DIR [CASE ...]

The systems are interleaved, one optimizer step at a time, on the same texts.
"""

from functools import partial

import numpy as np
from fine_tuning_systems import (
    sample_batches,
    train_padded_lstm,
    train_with_textlathe,
    train_with_trainer,
)
from harness import build_parser, run_cases
from interleaving import run_interleaved

from textlathe.runtime.device import choose_device

# The batches of the untimed steps, as quantiles of the token count. In these steps memory reaches
# its peak, and torch.compile traces batches with and without padding.
WARMUP_QUANTILES = [0.1, 0.99, 0.3]

PADDED_BASELINE = "float32, padded to 256"
COMPILED_TRAINER = "Trainer, compiled, with our allocator"
FLOAT32_TRAINER = "Trainer, float32"
SKIPPED_IN_QUICK_RUNS = {COMPILED_TRAINER, FLOAT32_TRAINER}

train_bert = partial(train_with_textlathe, recipe="bert", overrides={})


def build_mixed_precision_systems(micro_batch_size):
    """Return the systems by name. micro_batch_size is the Trainer's fastest on the data set."""
    trainer = partial(train_with_trainer, micro_batch_size=micro_batch_size)
    return {
        "textlathe": train_bert,
        "Trainer": trainer,
        "Trainer, with our allocator": partial(trainer, tune_allocator=True),
        COMPILED_TRAINER: partial(trainer, tune_allocator=True, compile_mode="default"),
    }


def build_float32_systems(micro_batch_size):
    """Return the systems by name. micro_batch_size is the Trainer's fastest on the data set."""
    trainer = partial(train_with_trainer, mixed_precision=False)
    return {
        "textlathe": train_bert,
        PADDED_BASELINE: partial(trainer, micro_batch_size=16, pad_multiple=256),
        "textlathe, float32": partial(
            train_bert, overrides={"encoder.training.precision": "float32"}
        ),
        FLOAT32_TRAINER: partial(trainer, micro_batch_size=micro_batch_size, tune_allocator=True),
    }


def compare_throughput(
    dataset_name, args, directory, *, systems, step_count, quick_step_count, batch_size=32
):
    """Time step_count steps of each of systems, of which textlathe must be the first."""
    if args.quick:
        step_count = quick_step_count
        systems = {name: systems[name] for name in systems if name not in SKIPPED_IN_QUICK_RUNS}
    path = args.data_directory / dataset_name / "train.parquet"
    sample = sample_batches(path, batch_size, step_count, WARMUP_QUANTILES)

    # Every step of the padded baseline has the same shape and takes 30 seconds, so it runs only
    # one warmup step and two timed steps.
    warmup_step_count = len(WARMUP_QUANTILES)
    padded_baseline_steps = {0, warmup_step_count, warmup_step_count + step_count // 2}
    schedule = [
        name
        for step in range(warmup_step_count + step_count)
        for name in systems
        if name != PADDED_BASELINE or step in padded_baseline_steps
    ]
    records = run_interleaved(
        {name: partial(system, sample) for name, system in systems.items()}, schedule
    )
    for name, record in records.items():
        untimed_step_count = 1 if name == PADDED_BASELINE else warmup_step_count
        record["seconds"] = record["seconds"][untimed_step_count:]
        record["texts_per_second"] = batch_size / np.mean(record["seconds"])
        record["device"] = str(choose_device())
    return list(records.values())


CASES = {
    "step-20newsgroups": partial(
        compare_throughput,
        "20newsgroups",
        systems=build_mixed_precision_systems(micro_batch_size=8),
        step_count=6,
        quick_step_count=2,
    ),
    "step-banking77": partial(
        compare_throughput,
        "banking77",
        systems=build_mixed_precision_systems(micro_batch_size=32),
        step_count=40,
        quick_step_count=20,
    ),
    "step-20newsgroups-float32": partial(
        compare_throughput,
        "20newsgroups",
        systems=build_float32_systems(micro_batch_size=8),
        step_count=3,
        quick_step_count=1,
    ),
    "step-banking77-float32": partial(
        compare_throughput,
        "banking77",
        systems=build_float32_systems(micro_batch_size=32),
        step_count=12,
        quick_step_count=8,
    ),
    "step-bilstm": partial(
        compare_throughput,
        "20newsgroups",
        systems={
            "textlathe": partial(train_with_textlathe, recipe="bilstm", overrides={}),
            "padded nn.LSTM": train_padded_lstm,
        },
        step_count=24,
        quick_step_count=24,
        batch_size=16,
    ),
}


def print_records(case_name, records):
    print(f"\n{case_name}")
    for record in records:
        throughput = record["texts_per_second"]
        speedup = records[0]["texts_per_second"] / throughput
        print(
            f"  {record['system']:44}{throughput:8.2f} texts/s{speedup:7.2f}x"
            f"{record['gigabytes']:6.1f} GB"
        )


if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_records)
