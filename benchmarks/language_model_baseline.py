"""Train GPT-2 with transformers' Trainer for a fixed time, and print its bits per byte as JSON.

language_models.py runs this script in a subprocess. Only training steps count toward the time.
Imports, tokenization, compilation and validation do not, although they count for textlathe.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas
import tokenizers
import torch
import transformers

from textlathe.runtime.allocator import disable_heap_trimming
from textlathe.runtime.device import choose_device

WARMUP_FRACTION = 0.05  # of the time limit
DECAY_FRACTION = 0.5
# torch.compile compiles in the first step, and records CUDA graphs in the next two.
UNTIMED_STEP_COUNT = 3
EOS_TOKEN = "<|endoftext|>"
HEAD_SIZE = 64
VALIDATION_BATCH_SIZE = 32


def read_documents(path):
    if path.suffix == ".parquet":
        return pandas.read_parquet(path)["text"].tolist()
    return [path.read_text(encoding="utf-8")]


def build_sequences(documents, tokenizer, context_length):
    """Return sequences that overlap by one token, so that each token is a target once.

    All but the last have context_length + 1 tokens.
    """
    eos_id = tokenizer.token_to_id(EOS_TOKEN)
    document_ids = [[*encoding.ids, eos_id] for encoding in tokenizer.encode_batch(documents)]
    token_ids = np.concatenate([[eos_id], *document_ids])
    return [
        torch.tensor(token_ids[start : start + context_length + 1])
        for start in range(0, len(token_ids) - 1, context_length)
    ]


def collate_sequences(sequences):
    batch = torch.stack(sequences)
    input_ids = batch[:, :-1].contiguous()
    targets = batch[:, 1:].contiguous()
    return {"input_ids": input_ids, "labels": targets, "shift_labels": targets}


class TimeLimitCallback(transformers.TrainerCallback):
    """Validates at equal intervals of training time, and stops after the last validation."""

    def __init__(self, seconds, validate, validation_count):
        self.seconds = seconds
        self.validate = validate
        self.validation_count = validation_count
        self.validation_scores = []
        self.start_time = None

    @property
    def elapsed_fraction(self):
        if self.start_time is None:
            return 0
        return (time.monotonic() - self.start_time) / self.seconds

    def compute_learning_rate_factor(self, step):
        """Follow a trapezoid schedule in time, which reaches zero at the time limit."""
        elapsed = self.elapsed_fraction
        return max(0, min(elapsed / WARMUP_FRACTION, 1, (1 - elapsed) / DECAY_FRACTION))

    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == UNTIMED_STEP_COUNT:
            self.start_time = time.monotonic()
        if self.elapsed_fraction >= (len(self.validation_scores) + 1) / self.validation_count:
            validation_start_time = time.monotonic()
            self.validation_scores.append(self.validate())
            self.start_time += time.monotonic() - validation_start_time
        control.should_training_stop = len(self.validation_scores) == self.validation_count


def build_model(args, vocabulary_size, device):
    config = transformers.GPT2Config(
        vocab_size=vocabulary_size,
        n_positions=args.context,
        n_layer=args.layers,
        n_embd=args.width,
        n_head=args.width // HEAD_SIZE,
        activation_function="gelu",  # one kernel, where the default takes several
        attn_pdrop=0 if device.is_cpu else args.dropout,  # These masks are slow on a CPU.
        embd_pdrop=args.dropout,
        resid_pdrop=args.dropout,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
    )
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager" if device.is_cpu else "sdpa"
    )


def build_optimizer(model, learning_rate, weight_decay):
    """Return fused AdamW, without weight decay on biases and normalization weights."""
    matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim == 1]
    parameter_groups = [
        {"params": matrices, "weight_decay": weight_decay},
        {"params": vectors, "weight_decay": 0},
    ]
    return torch.optim.AdamW(parameter_groups, lr=learning_rate, betas=(0.9, 0.98), fused=True)


@torch.no_grad()
def compute_total_loss(model, sequences):
    """Return the cross-entropy in nats, summed over all targets of sequences."""
    model.eval()
    batches = list(torch.stack(sequences[:-1]).split(VALIDATION_BATCH_SIZE))
    batches.append(sequences[-1][None])  # The last sequence can be shorter.
    total_loss = 0.0
    for batch in batches:
        batch = batch.to(model.device)
        logits = model(batch[:, :-1]).logits.flatten(0, 1).float()
        targets = batch[:, 1:].flatten()
        total_loss += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
    model.train()
    return float(total_loss)


def train_model(args):
    disable_heap_trimming()  # the allocator setting that textlathe uses
    device = choose_device()
    documents = read_documents(args.train)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        documents, vocab_size=args.vocabulary, special_tokens=[EOS_TOKEN], show_progress=False
    )
    transformers.set_seed(0)
    model = build_model(args, tokenizer.get_vocab_size(), device)
    validation_documents = read_documents(args.validation)
    validation_sequences = build_sequences(validation_documents, tokenizer, args.context)
    validation_byte_count = sum(len(document.encode()) for document in validation_documents)

    def compute_bits_per_byte():
        return compute_total_loss(model, validation_sequences) / math.log(2) / validation_byte_count

    time_limit = TimeLimitCallback(args.seconds, compute_bits_per_byte, args.validations)
    optimizer = build_optimizer(model, args.rate, args.weight_decay)
    with tempfile.TemporaryDirectory() as output_directory:
        training_arguments = transformers.TrainingArguments(
            output_dir=output_directory,
            num_train_epochs=10_000,  # The time limit ends the run.
            per_device_train_batch_size=args.step_tokens // args.context,
            use_cpu=device.is_cpu,
            bf16=device.dtype == torch.bfloat16,
            fp16=device.dtype == torch.float16,
            torch_compile_mode=args.compile,
            logging_nan_inf_filter=False,  # The filter synchronizes the device at every step.
            dataloader_drop_last=True,  # A smaller batch would cause a recompilation.
            accelerator_config={"non_blocking": not device.is_cpu},
            save_strategy="no",
            logging_strategy="no",
            dataloader_pin_memory=not device.is_cpu,
            disable_tqdm=True,
            report_to="none",
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, time_limit.compute_learning_rate_factor
        )
        trainer = transformers.Trainer(
            model,
            training_arguments,
            data_collator=collate_sequences,
            train_dataset=build_sequences(documents, tokenizer, args.context)[:-1],
            optimizers=(optimizer, scheduler),
            callbacks=[time_limit],
        )
        step_count = trainer.train().global_step

    return {
        "bits_per_byte": min(time_limit.validation_scores),
        "curve": time_limit.validation_scores,
        "seconds": args.seconds,
        "tokens_seen": step_count * args.step_tokens,
        "parameters": model.num_parameters(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a text file, or Parquet with a text column")
    parser.add_argument("validation", type=Path, help="a text file, or Parquet with a text column")
    parser.add_argument("--compile", help="the mode of torch.compile (default: no compilation)")
    parser.add_argument("--seconds", type=int, default=600, help="the time limit")
    parser.add_argument("--layers", type=int, default=2, help="the number of transformer blocks")
    parser.add_argument("--width", type=int, default=256, help="the hidden size")
    parser.add_argument("--context", type=int, default=128, help="the context length")
    parser.add_argument("--vocabulary", type=int, default=4096, help="the vocabulary size")
    parser.add_argument("--step-tokens", type=int, default=2048, help="the tokens in a batch")
    parser.add_argument("--rate", type=float, default=2e-3, help="the peak learning rate")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--weight-decay", type=float, default=0.1)
    parser.add_argument("--validations", type=int, default=1, help="the number of validations")
    args = parser.parse_args()
    with redirect_stdout(sys.stderr):
        results = train_model(args)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
