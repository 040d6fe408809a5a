"""Row weights reach every member, and act as repeated rows do."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from textlathe.classify.members import ngram, probe_head, sparse_linear
from textlathe.classify.members.dense_linear import fit_dense_models
from textlathe.classify.members.logistic_regression import FeatureSpectrum, fit_logistic_regression
from textlathe.classify.members.sparse_linear import fit_sparse_models
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.training import train_classifier
from textlathe.data.frames import convert_to_dataset
from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.ngram_hashing import count_ngrams, find_unigram_buckets
from textlathe.nn.losses import LOSS_FUNCTIONS
from textlathe.runs.context import RunContext
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask

CUES = ["invoice refund", "parcel courier"]
FILLER = ["my", "the", "is", "please", "help", "with", "about", "today", "still", "your", "this"]
SETTINGS = {
    "encoder": {"encoder.training.learning_rate": 0.003, "encoder.training.epochs": 3},
    "bilstm": {"bilstm.width": 16, "bilstm.lstm_layers": 1, "bilstm.training.learning_rate": 0.01},
}
TASKS = [MulticlassTask(("a", "b", "c")), MultiLabelTask(("a", "b", "c"))]


def make_conflicting_rows(row_count, seed=0):
    """Return texts, the cue of each, and labels. Each cue has both labels equally often."""
    rng = np.random.default_rng(seed)
    cues = np.arange(row_count) % 2
    labels = np.arange(row_count) // 2 % 2
    texts = [" ".join([*rng.choice(FILLER, 4), CUES[cue]]) for cue in cues]
    return texts, cues, labels


def train_member(texts, labels, weights, **options):
    """Return the Fitted of the only member, which the run's stacker has not changed."""
    dataset = replace(convert_to_dataset(texts, labels), weights=weights)
    context = RunContext(budget=TimeBudget(), logger=ProgressLogger(verbose=False))
    run = train_classifier(dataset, None, ClassifierOptions(**options), context)
    return run.ensemble.member_results[0].fitted


@pytest.mark.parametrize("heavy_label_is_cue", [True, False])
@pytest.mark.parametrize(
    "variant", ["ngram", "ngram sparse", "probe", "probe lda", "encoder", "bilstm", "gpt"]
)
def test_weights_decide_between_conflicting_labels(
    request, monkeypatch, encoder_directory, variant, heavy_label_is_cue
):
    kind, _, solver = variant.partition(" ")
    if solver:
        monkeypatch.setattr(ngram, "_MIN_SPARSE_CLASS_COUNT", 2)
        monkeypatch.setattr(probe_head, "_MIN_LDA_CLASS_COUNT", 2)
    backbone = encoder_directory
    if kind == "gpt":
        backbone = request.getfixturevalue("language_model_directory")
    texts, cues, labels = make_conflicting_rows(400)
    # Both classes have the same total weight, so no bias can produce the expected predictions.
    weights = np.where((labels == cues) == heavy_label_is_cue, 20.0, 1.0)
    fitted = train_member(
        texts,
        labels,
        weights,
        models=(kind,),
        encoders=() if kind == "ngram" else (str(backbone),),
        settings=SETTINGS.get(kind, {}),
    )
    new_texts, new_cues, _ = make_conflicting_rows(100, seed=1)
    predictions = fitted.scorer.scores(InputBatch(new_texts)).argmax(axis=1)
    assert np.mean((predictions == new_cues) == heavy_label_is_cue) > 0.9


def test_inner_stacker_is_calibrated_to_the_weighted_class_frequency():
    texts, _, labels = make_conflicting_rows(400)
    fitted = train_member(texts, labels, np.where(labels, 4.0, 1.0), models=("ngram",))
    probabilities = MulticlassTask((0, 1)).compute_probabilities(fitted.out_of_fold_logits)
    assert probabilities[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_extreme_weights_keep_every_class():
    texts, _, labels = make_conflicting_rows(80)
    fitted = train_member(texts, labels, np.where(labels, 1e300, 1e-300), models=("ngram",))
    logits = fitted.scorer.scores(InputBatch(texts))
    assert np.isfinite(logits).all()
    assert (logits.argmax(axis=1) == 1).all()


def sample_weighted_rows(task, row_count=90):
    """Return a generator, targets, integer weights, and the indices that repeat rows by weight."""
    rng = np.random.default_rng(0)
    targets = rng.integers(3, size=row_count)
    if not task.is_single_label:
        targets = (rng.random((row_count, 3)) < 0.2).astype(np.int8)
    weights = rng.integers(1, 5, size=row_count)
    return rng, targets, weights.astype(float), np.repeat(np.arange(row_count), weights)


@pytest.mark.parametrize("task", TASKS)
def test_task_treats_integer_weights_as_repeated_rows(task):
    rng, targets, weights, repeats = sample_weighted_rows(task)
    logits = rng.normal(-1, 2, size=(len(targets), 3))
    expected = task.compute_validation_metrics(logits[repeats], targets[repeats])
    assert task.compute_validation_metrics(logits, targets, weights) == pytest.approx(expected)
    _, gradient = task.compute_loss_and_gradient(logits, targets, weights)
    _, expected = task.compute_loss_and_gradient(logits[repeats], targets[repeats])
    assert gradient.sum(axis=0) == pytest.approx(expected.sum(axis=0))
    expected = task.fit_thresholds(logits[repeats], targets[repeats], "macro_f1")
    assert task.fit_thresholds(logits, targets, "macro_f1", weights) == expected


@pytest.mark.parametrize("task", TASKS)
def test_network_loss_treats_integer_weights_as_repeated_rows(task):
    rng, targets, weights, repeats = sample_weighted_rows(task)
    logits = torch.tensor(rng.normal(size=(len(targets), 3)))
    targets = torch.tensor(targets)
    log_class_weights = torch.tensor(rng.normal(size=3))
    compute_loss = LOSS_FUNCTIONS[task.loss_name]
    torch.testing.assert_close(
        compute_loss(logits, targets, 0.1, log_class_weights, torch.tensor(weights)),
        compute_loss(logits[repeats], targets[repeats], 0.1, log_class_weights),
    )


@pytest.mark.parametrize("task", TASKS)
def test_ngram_solvers_treat_integer_weights_as_repeated_rows(make_dataset, monkeypatch, task):
    monkeypatch.setattr(sparse_linear, "_SVM_TOLERANCE", 1e-6)
    monkeypatch.setattr(sparse_linear, "_MAX_SVM_ITERATIONS", 1000)
    _, targets, weights, repeats = sample_weighted_rows(task)
    inputs = InputBatch(make_dataset(len(targets))[0])
    ngram_counts = count_ngrams(inputs, word_span=100, character_span=100)
    counts = ngram_counts.to_scipy()
    tfidf = ngram._fit_tfidf(counts, 1, counts.shape[1])
    features = tfidf(ngram_counts).to_scipy()

    def compute_logits(row_indices, row_weights):
        train_targets = targets[row_indices]
        dense_models = fit_dense_models(
            features[row_indices],
            train_targets,
            row_weights,
            tfidf=tfidf,
            min_text_count=1,
            task=task,
            svm_c=0.3,
            svm_tolerance=1e-5,
            naive_bayes_alpha=0.1,
            seed=0,
        )
        sparse_models = fit_sparse_models(
            tfidf,
            counts[row_indices],
            [np.flatnonzero(task.has_label(index, train_targets)) for index in range(3)],
            row_weights=row_weights,
            unigram_buckets=find_unigram_buckets(inputs, 100),
            svm_c=0.1,
            seed=0,
        )
        return np.concatenate(
            [dense_models.compute_logits(features), sparse_models.compute_logits(counts)]
        )

    expected = compute_logits(repeats, None)
    assert compute_logits(np.arange(len(targets)), weights) == pytest.approx(expected, abs=5e-3)


def test_probe_solvers_treat_integer_weights_as_repeated_rows():
    task = TASKS[0]
    rng, targets, weights, repeats = sample_weighted_rows(task)
    features = np.float32(rng.normal(size=(len(targets), 6)) + np.eye(3, 6)[targets])
    options = {"strength": 0.5, "task": task, "spectrum": FeatureSpectrum.fit(features, seed=0)}
    for fit, fit_weights, fit_options in (
        (fit_logistic_regression, weights, options),
        (probe_head._fit_lda, weights / weights.mean(), {}),
    ):
        actual = fit(features, targets, fit_weights, **fit_options)
        expected = fit(features[repeats], targets[repeats], None, **fit_options)
        assert actual == pytest.approx(expected, abs=0.01)


def test_heavy_row_does_not_become_a_prototype():
    rng = np.random.default_rng(0)
    features = np.eye(30, dtype=np.float32)
    sample = probe_head._sample_by_weight(np.array([1e6] + [1] * 29), rng)
    assert 0 in sample
    assert probe_head._fit_prototypes(features[sample], 3, rng).max() < 0.75


def test_weighted_loss_is_independent_of_micro_batches_and_processes(
    run_cli, encoder_directory, write_csv, tmp_path
):
    texts, cues, labels = make_conflicting_rows(120)
    weights = np.where(labels == cues, 9, 1)
    data = write_csv("data.csv", ["text", "label", "weight"], texts, labels, weights)

    def build_arguments(name, batch_tokens):
        settings = ["precision=float32", "steps=8", "step_rows=9", f"batch_tokens={batch_tokens}"]
        arguments = ["train", data, "--text", "text", "--weight-column", "weight", "--json"]
        arguments += ["--model", "encoder", "--encoder", encoder_directory, "--device", "cpu"]
        arguments += [f"--set=encoder.training.{setting}" for setting in settings]
        return [*arguments, "--out", tmp_path / name]

    def get_losses(output):
        return [step["loss"] for step in json.loads(output)["members"][0]["curve"]["train"]]

    expected_losses = get_losses(run_cli(*build_arguments("one", 4096)).out)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, "-m", "textlathe", *build_arguments("two", 32)]
    losses = get_losses(subprocess.check_output(command, timeout=600))
    assert len(expected_losses) == 8
    assert losses == pytest.approx(expected_losses, rel=1e-3)
