import os

import pytest


def test_wandb_receives_metrics_and_no_text(run_cli, make_corpus, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.delenv("WANDB_ERROR_REPORTING", raising=False)
    monkeypatch.setattr("socket.gethostname", lambda: "private-host")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "private.txt").write_text("".join(make_corpus(100)))
    command = ["lm", "train", tmp_path / "private.txt", "--set", "training.steps=3", "--out"]
    assert run_cli(*command, tmp_path / "untracked").code == 0
    assert not list((tmp_path / "untracked").rglob("wandb"))
    assert run_cli(*command, tmp_path / "tracked", "--wandb", "trial").code == 0
    wandb.teardown()
    (record,) = (tmp_path / "tracked").rglob("offline-run-*/*.wandb")
    assert b"held_out/perplexity" in record.read_bytes()
    assert b"Please help" not in record.read_bytes()
    assert b"private.txt" not in record.read_bytes()
    assert b"private-host" not in record.read_bytes()
    assert os.fsencode(tmp_path) not in record.read_bytes()
    assert not list(record.parent.glob("files/*"))  # Such as requirements.txt.
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"
