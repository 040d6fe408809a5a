"""Compare fine-tuning throughput on a GPU with transformers' Trainer, at batch size 32.

    python benchmarks/gpu_step.py DATA_DIR [CASE ...]

The systems are interleaved on the same batches. A round has many steps, so that each system can
overlap its work on the host with its work on the device.
"""

from dataclasses import replace
from functools import partial
from itertools import count
from statistics import median

from fine_tuning_systems import (
    BERT,
    MAX_TOKENS,
    sample_batches,
    train_with_textlathe,
    train_with_trainer,
)
from harness import build_parser, print_speedups, run_cases
from interleaving import run_interleaved

BATCH_SIZE = 32
STEPS_PER_ROUND = 40
WARMUP_ROUND_COUNT = 3  # Every shape is compiled, warmed up and captured in a CUDA graph.
TIMED_ROUND_COUNT = 3
ENCODERS = {"BERT-base": BERT, "MiniLM": "sentence-transformers/all-MiniLM-L6-v2"}
RECIPE_OVERRIDES = {
    "encoder.training.batch_tokens": BATCH_SIZE * MAX_TOKENS,  # no gradient accumulation
    # Training neither ends nor validates before the last round.
    "encoder.training.epochs": 1000,
    "encoder.training.validate_every": 10**6,
}


def group_steps_into_rounds(system, end_round):
    """Run system, which reports every step, and end a round after each STEPS_PER_ROUND steps."""
    step_numbers = count(1)

    def end_step():
        if next(step_numbers) % STEPS_PER_ROUND == 0:
            end_round()

    system(end_round=end_step)


def build_systems(sample, pad_multiple, is_quick):
    round_count = WARMUP_ROUND_COUNT + TIMED_ROUND_COUNT
    repeated_sample = replace(sample, batch_order=sample.batch_order * round_count)
    trainer = partial(
        train_with_trainer, repeated_sample, micro_batch_size=BATCH_SIZE, tune_allocator=True
    )
    training_loops = {
        "textlathe": partial(
            train_with_textlathe, sample, recipe="bert", overrides=RECIPE_OVERRIDES
        ),
        "Trainer": trainer,
    }
    if not is_quick:
        training_loops["Trainer, compiled"] = partial(trainer, compile_mode="default")
        training_loops["Trainer, compiled, CUDA graphs"] = partial(
            trainer, compile_mode="reduce-overhead", pad_multiple=pad_multiple
        )
    return {
        f"{encoder_name}: {name}": partial(group_steps_into_rounds, partial(train, encoder=encoder))
        for encoder_name, encoder in ENCODERS.items()
        for name, train in training_loops.items()
    }


def compare_throughput(dataset_name, args, directory, *, pad_multiple):
    """Time all systems. With CUDA graphs, the Trainer pads to pad_multiple to capture few."""
    path = args.data_directory / dataset_name / "train.parquet"
    sample = sample_batches(path, BATCH_SIZE, STEPS_PER_ROUND)
    systems = build_systems(sample, pad_multiple, args.quick)
    records = run_interleaved(systems, list(systems) * TIMED_ROUND_COUNT, WARMUP_ROUND_COUNT)
    for record in records.values():
        record["per_second"] = BATCH_SIZE * STEPS_PER_ROUND / median(record["seconds"])
    return list(records.values())


CASES = {
    "gpu-step-short": partial(compare_throughput, "banking77", pad_multiple=8),
    "gpu-step-long": partial(compare_throughput, "20newsgroups", pad_multiple=16),
}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_speedups)
