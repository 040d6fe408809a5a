"""--out never replaces an input or a run's file, and is written atomically."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from textlathe.storage.atomic_file import open_atomic, write_text_atomic


@pytest.fixture
def language_model_copy(tmp_path):
    released_directory = Path(__file__).parents[1] / "released/format-5-language-model"
    return shutil.copytree(released_directory, tmp_path / "language-model")


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and signals")


@posix_only
@pytest.mark.parametrize("command", ["predict", "label-errors"])
@pytest.mark.parametrize(
    ("source", "output_name"),
    [
        ("train.csv", "train.csv"),
        ("tr*.csv", "train.csv"),
        ("~/train.csv", "model/../train.csv"),
        ("symbolic.csv", "train.csv"),
        ("tr*.csv", "symbolic.csv"),
        ("tr*.csv", "hard.csv"),
    ],
)
def test_output_cannot_replace_input(
    run_cli, model_directory, training_file, tmp_path, monkeypatch, command, source, output_name
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "symbolic.csv").symlink_to(training_file)
    (tmp_path / "hard.csv").hardlink_to(training_file)
    expected = training_file.read_bytes()
    result = run_cli(command, model_directory, source, "--out", output_name)
    assert (result.code, "is the input" in result.err) == (2, True)
    assert training_file.read_bytes() == expected


def test_output_cannot_replace_redirected_stdin(
    run_cli, model_directory, training_file, monkeypatch
):
    with training_file.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        result = run_cli("predict", model_directory, "-", "--out", training_file)
    assert "is the input" in result.err


def test_output_cannot_replace_file_in_input_directory(
    run_cli, model_directory, language_model_copy, tmp_path
):
    inbox = tmp_path / "inbox"
    page = inbox / "page.html"
    (inbox / "billing").mkdir(parents=True)
    for name in ("billing/mail.csv", "page.html", "predictions.csv"):
        (inbox / name).write_text("my refund")
    for command in (
        ["predict", model_directory, inbox, "--out", inbox / "billing/mail.csv"],
        ["compare", language_model_copy, "--data", inbox, "--out", page],
        ["lm", "inspect", language_model_copy, "--data", inbox / "*.html", "--out", page],
    ):
        assert "is the input" in run_cli(*command).err
        assert command[-1].read_text() == "my refund"
    assert run_cli("predict", model_directory, inbox, "--out", inbox / "predictions.csv").code == 0


@posix_only
def test_output_cannot_replace_run_file(
    run_cli, model_directory, language_model_copy, training_file, tmp_path
):
    report = model_directory / "report.html"
    expected = report.read_bytes()
    member_file = language_model_copy / "members/a.jsonl"
    (tmp_path / "link.html").symlink_to(report)
    for command in (
        ["compare", model_directory, "--out", report],
        ["compare", model_directory, "--out", tmp_path / "link.html"],
        ["compare", model_directory, "--out", tmp_path / "model.examples.html"],
        ["lm", "inspect", language_model_copy, "--out", report],
        ["predict", model_directory, training_file, "--out", member_file],
    ):
        result = run_cli(*command)
        assert (result.code, "is a file of the run" in result.err) == (2, True)
    assert report.read_bytes() == expected
    assert run_cli("compare", model_directory, "--out", model_directory / "other.html").code == 0


@pytest.mark.parametrize("command", [["train"], ["lm", "train"]])
def test_overwrite_cannot_delete_input(run_cli, model_directory, training_file, command):
    path = training_file.rename(model_directory / "members" / "train.csv")
    result = run_cli(*command, path.with_name("*.csv"), "--out", model_directory, "--overwrite")
    assert (result.code, "Move the input" in result.err) == (2, True)
    assert path.exists()


@posix_only
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl", "a.html"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_mode(run_cli, model_directory, training_file, tmp_path, name, mode):
    path = tmp_path / name
    path.touch()
    path.chmod(mode)
    command, *sources = ["compare"] if name == "a.html" else ["predict", training_file]
    assert run_cli(command, model_directory, *sources, "--out", path).code == 0
    assert path.stat().st_size > 0
    assert stat.S_IMODE(path.stat().st_mode) == mode


@posix_only
def test_temporary_copy_of_private_file_is_private(tmp_path):
    (tmp_path / "a").touch(mode=0o600)
    with open_atomic(tmp_path / "a") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600


@posix_only
def test_symbolic_link_is_followed_to_regular_files_only(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_text_atomic(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        write_text_atomic(tmp_path / "pipe", "new")


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
def test_termination_leaves_no_partial_file(model_directory, tmp_path, signal_name):
    (tmp_path / "large.csv").write_text("id,text\n" + "1,where is my parcel today\n" * 300_000)
    output_path = tmp_path / "output" / "predictions.csv"
    output_path.parent.mkdir()
    output_path.write_text("old")
    arguments = ["predict", model_directory, tmp_path / "large.csv", "--out", output_path]
    with subprocess.Popen(
        [sys.executable, "-m", "textlathe", *arguments],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Undo nohup.
    ) as process:
        while process.poll() is None and len(list(output_path.parent.iterdir())) == 1:
            time.sleep(0.01)
        process.send_signal(signal.Signals[signal_name])
    assert process.returncode == -signal.Signals[signal_name]
    assert list(output_path.parent.iterdir()) == [output_path]
    assert output_path.read_text() == "old"


def test_standard_output_cannot_be_an_input(
    run_cli, model_directory, language_model_copy, training_file, tmp_path, monkeypatch
):
    expected = training_file.read_bytes()
    for command in (
        ["predict", model_directory, training_file],
        ["predict", model_directory, tmp_path / "tr*.csv"],
        ["label-errors", model_directory, training_file],
        ["evaluate", model_directory, training_file],
        ["inspect", training_file],
        ["compare", model_directory, "--data", training_file],
        ["train", "other.csv", "--test", training_file, "--out", tmp_path / "new"],
        ["lm", "evaluate", language_model_copy, training_file],
    ):
        with training_file.open("a") as file, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", file)
            result = run_cli(*command)
        assert (result.code, "Standard output is the input" in result.err) == (2, True)
        assert training_file.read_bytes() == expected

    with (tmp_path / "output.csv").open("a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert run_cli("predict", model_directory, training_file).code == 0
