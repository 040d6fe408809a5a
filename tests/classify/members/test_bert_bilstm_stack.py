"""The recipe bert-bilstm-stack: an encoder and a BiLSTM under a meta-network."""

import json

import numpy as np
import pytest

from textlathe import TextClassifier, load
from textlathe.classify.meta_network import fit_meta_network
from textlathe.classify.stacking_config import StackingConfig
from textlathe.inference.stacker import LinearStacker
from textlathe.nn.encoders.bilstm import BiLSTMClassifier
from textlathe.nn.encoders.pretrained_encoder import TransformersClassifier
from textlathe.tasks.multiclass import MulticlassTask


def test_meta_network_has_the_documented_size_and_starts_as_the_linear_stacker():
    rng = np.random.default_rng(0)
    task = MulticlassTask(tuple(range(20)))
    logits = rng.normal(size=(2, 50, 20)).astype(np.float32)
    targets = rng.integers(20, size=50)
    linear_stacker = LinearStacker(np.float32([0.5, 2]), rng.normal(size=20).astype(np.float32))
    frozen_config = StackingConfig().with_overrides({"training.learning_rate": 1e-12})
    network, _ = fit_meta_network(logits, targets, linear_stacker, frozen_config, task, seed=0)
    assert sum(array.size for layer in network.layers for array in layer) == 7_340
    assert task.compute_probabilities(network.combine(logits)) == pytest.approx(
        task.compute_probabilities(linear_stacker.combine(logits)), abs=1e-5
    )


def test_recipe_trains_saves_and_replays(
    run_cli, encoder_directory, make_dataset, write_csv, tmp_path
):
    train_path = write_csv("tickets.csv", ["text", "label"], *make_dataset(300))
    test_path = write_csv("test.csv", ["text", "label"], *make_dataset(60, seed=1))
    model_directory = tmp_path / "model"
    options = ["--recipe", "bert-bilstm-stack", "--encoder", encoder_directory, "--test", test_path]
    for setting in ("width=16", "training.learning_rate=0.01", "dropout=0"):
        options += ["--set", f"bilstm.{setting}"]
    output = run_cli("train", train_path, *options, "--out", model_directory, "--json").out
    results = json.loads(output)
    assert [member["kept"] for member in results["members"]] == [True, True]
    assert len(results["stack_curve"]["held_out"]) == 15
    assert "meta-network" in (model_directory / "report.html").read_text(encoding="utf-8")
    accuracy = json.loads(run_cli("evaluate", model_directory, test_path, "--json").out)["accuracy"]
    assert accuracy == results["evaluations"]["test"]["accuracy"] > 0.9

    replay_directory = tmp_path / "replay"
    recipe_path = model_directory / "recipe.toml"
    run_cli("train", train_path, "--recipe", recipe_path, "--out", replay_directory)
    expected = load(model_directory).predict_proba(["my refund"])
    assert load(replay_directory).predict_proba(["my refund"]).tolist() == expected.tolist()


def test_finished_network_leaves_the_device_before_the_next_one_trains(
    encoder_directory, make_dataset, monkeypatch
):
    monkeypatch.setattr("textlathe.runtime.hardware.Hardware.is_cpu", False)  # simulates a GPU
    moves = []
    monkeypatch.setattr(TransformersClassifier, "cpu", lambda self: moves.append("BERT to CPU"))
    monkeypatch.setattr(
        BiLSTMClassifier, "move_to_device", lambda self, device: moves.append("BiLSTM to device")
    )
    settings = {"bilstm.width": 8, "bilstm.training.epochs": 1, "encoder.training.epochs": 1}
    TextClassifier(
        recipe="bert-bilstm-stack",
        encoder=encoder_directory,
        settings=settings,
        verbose=False,
        device="cpu",
    ).fit(*make_dataset(60))
    assert moves[:2] == ["BERT to CPU", "BiLSTM to device"]
