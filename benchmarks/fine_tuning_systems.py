"""The training loops that fine_tuning.py and gpu_step.py time, and the batches that they share.

Each loop is a system for interleaving.py, and calls `end_round()` after every optimizer step.
"""

import tempfile
from dataclasses import dataclass
from functools import partial
from unittest import mock

import numpy as np
import pandas
import torch
import transformers
from torch import nn

from textlathe import TextClassifier
from textlathe.data.batching import shuffle_into_steps
from textlathe.runtime.allocator import disable_heap_trimming
from textlathe.runtime.device import choose_device
from textlathe.training.optim.optimizer import Optimizer

BERT = "google-bert/bert-base-uncased"
MAX_TOKENS = 256
_SPECIAL_TOKEN_COUNT = 2  # [CLS] and [SEP]


@dataclass
class BatchSample:
    """The rows of several optimizer steps. The texts of one batch have nearly equal lengths."""

    texts: list[str]
    labels: list[int]
    batch_size: int
    batch_order: list[int]  # the batch of each step, where batch 0 has the shortest texts

    def build_batches(self, lengths, *_):
        """Return the row indices of each step. This can stand in for shuffle_into_steps."""
        batches = np.argsort(lengths, kind="stable").reshape(-1, self.batch_size)
        return list(batches[self.batch_order])


def tokenize_texts(texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    return tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]


def sample_batches(path, batch_size, step_count, warmup_quantiles=()):
    """Sample batches from a length-grouped epoch over the Parquet file at path.

    The first batches are those at warmup_quantiles of the token count. The step_count batches
    after them are spaced evenly from the shortest to the longest, and shuffled.
    """
    table = pandas.read_parquet(path)
    lengths = np.array([len(token_ids) for token_ids in tokenize_texts(table["text"].tolist())])
    # textlathe does not train on empty texts.
    nonempty_indices = np.flatnonzero(lengths > _SPECIAL_TOKEN_COUNT)
    rng = np.random.default_rng(0)
    batches = [
        nonempty_indices[batch]
        for batch in shuffle_into_steps(lengths[nonempty_indices], batch_size, rng)
        if len(batch) == batch_size
    ]
    batches.sort(key=lambda batch: lengths[batch].sum())

    timed_quantiles = (np.arange(step_count) + 0.5) / step_count
    quantiles = np.concatenate([warmup_quantiles, rng.permutation(timed_quantiles)])
    row_indices = np.concatenate([batches[int(quantile * len(batches))] for quantile in quantiles])
    rows = table.iloc[row_indices]
    return BatchSample(
        texts=rows["text"].tolist(),
        labels=pandas.factorize(rows["label"])[0].tolist(),
        batch_size=batch_size,
        batch_order=quantiles.argsort(kind="stable").argsort().tolist(),
    )


def train_with_textlathe(sample, end_round, *, recipe, overrides, encoder=BERT):
    """Train a built-in recipe through the public API. Only the order of its batches is replaced."""
    original_step = Optimizer.step

    def run_step(*args, **kwargs):
        original_step(*args, **kwargs)
        end_round()

    validation_texts = [f"held out {label}" for label in sample.labels]
    with (
        mock.patch("textlathe.classify.members.objective.shuffle_into_steps", sample.build_batches),
        mock.patch.object(Optimizer, "step", run_step),
    ):
        classifier = TextClassifier(
            recipe=recipe, encoder=encoder, settings=overrides, verbose=False
        )
        classifier.fit(sample.texts, sample.labels, validation=(validation_texts, sample.labels))


def collate_rows(rows, pad_multiple):
    """Pad a batch as DataCollatorWithPadding does, in 10% of its time."""
    input_ids = nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    input_ids = nn.functional.pad(input_ids, (0, -input_ids.shape[1] % pad_multiple))
    labels = torch.tensor([row["labels"] for row in rows])
    return {"input_ids": input_ids, "attention_mask": (input_ids > 0).long(), "labels": labels}


def train_with_trainer(
    sample,
    end_round,
    *,
    micro_batch_size,
    mixed_precision=True,
    tune_allocator=False,
    compile_mode=None,
    pad_multiple=1,
    encoder=BERT,
):
    """Train with transformers' Trainer. tune_allocator gives it textlathe's allocator setting."""
    if tune_allocator:
        disable_heap_trimming()
    device = choose_device()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder,
        dtype=torch.float32,  # for the master weights, whatever the checkpoint stores
        num_labels=max(sample.labels) + 1,
        classifier_dropout=0.3,
        attn_implementation="eager" if device.is_cpu else "sdpa",  # the faster one on each device
    )
    token_ids = tokenize_texts(sample.texts)
    row_indices = np.concatenate(sample.build_batches([len(row) for row in token_ids]))
    dataset = [
        {"input_ids": torch.tensor(token_ids[index]), "labels": sample.labels[index]}
        for index in row_indices
    ]

    class EndRoundCallback(transformers.TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            end_round()

    with tempfile.TemporaryDirectory() as output_directory:
        training_arguments = transformers.TrainingArguments(
            output_dir=output_directory,
            learning_rate=2e-5,
            weight_decay=0.01,
            label_smoothing_factor=0.1,
            per_device_train_batch_size=micro_batch_size,
            gradient_accumulation_steps=sample.batch_size // micro_batch_size,
            train_sampling_strategy="sequential",  # The rows are already grouped by length.
            optim="adamw_torch_fused",
            torch_compile_mode=compile_mode,
            logging_nan_inf_filter=False,  # The filter synchronizes the device at every step.
            accelerator_config={"non_blocking": not device.is_cpu},
            use_cpu=device.is_cpu,
            bf16=mixed_precision and device.dtype == torch.bfloat16,
            fp16=mixed_precision and device.dtype == torch.float16,
            save_strategy="no",
            dataloader_pin_memory=not device.is_cpu,
            disable_tqdm=True,
            report_to="none",
        )
        transformers.Trainer(
            model,
            training_arguments,
            train_dataset=dataset,
            data_collator=partial(collate_rows, pad_multiple=pad_multiple),
            callbacks=[EndRoundCallback()],
        ).train()


def train_padded_lstm(sample, end_round):
    """Train the network of the `bilstm` recipe as one nn.LSTM, on shuffled and padded batches."""
    device = choose_device().torch_device
    embeddings = transformers.AutoModel.from_pretrained(BERT).get_input_embeddings().weight
    embeddings = embeddings.detach().to(device)  # [vocabulary, 768], frozen
    token_ids = [torch.tensor(row) for row in tokenize_texts(sample.texts)]
    lstm = nn.LSTM(768, 384, num_layers=2, batch_first=True, bidirectional=True, dropout=0.3)
    norm = nn.LayerNorm(768)
    dropout = nn.Dropout(0.3)
    class_count = max(sample.labels) + 1
    head = nn.Sequential(
        dropout, nn.Linear(768, 384), nn.ReLU(), dropout, nn.Linear(384, class_count)
    )
    parameters = list(nn.ModuleList([norm, lstm, head]).to(device).parameters())
    optimizer = torch.optim.AdamW(parameters, lr=1e-3, fused=True)

    batches = np.random.default_rng(0).permutation(len(token_ids)).reshape(-1, sample.batch_size)
    for row_indices in batches:
        rows = [token_ids[index] for index in row_indices]
        input_ids = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device)
        mask = (input_ids > 0)[..., None]  # [rows, tokens, 1]
        hidden_states, _ = lstm(dropout(norm(embeddings[input_ids])))
        pooled = (hidden_states * mask).sum(dim=1) / mask.sum(dim=1)
        targets = torch.tensor([sample.labels[index] for index in row_indices], device=device)
        nn.functional.cross_entropy(head(pooled), targets).backward()
        nn.utils.clip_grad_norm_(parameters, max_norm=1.0)
        optimizer.step()
        optimizer.zero_grad()
        end_round()
