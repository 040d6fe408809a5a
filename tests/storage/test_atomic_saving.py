"""A model directory survives interrupted saves and concurrent writers."""

import os
import shutil
import stat
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from textlathe import InputError, TextClassifier, load
from textlathe.inference.scorers.ngram import NgramScorer
from textlathe.storage.checksums import verify_file_records

RELEASED = Path(__file__).parent.parent / "released"
FILE_OPERATIONS = ("rename", "replace", "unlink", "rmdir", "mkdir")
TEXTS = ["refund the invoice", "parcel courier"]


@pytest.fixture(scope="module")
def new_classifier(make_dataset):
    texts, labels = make_dataset(60)
    renamed = {"billing": "z", "shipping": "y", "technical": "x"}  # Reverses the class order.
    labels = [renamed[label] for label in labels]
    return TextClassifier(model="ngram", verbose=False).fit(texts, labels)


def patch_file_operations(patch, callback):
    """Call callback before each operation that changes a directory, but not recursively."""
    active_calls = []

    def wrap_operation(operation):
        def call_operation(*arguments, **options):
            if not active_calls:
                active_calls.append(operation)
                try:
                    callback()
                finally:
                    active_calls.pop()
            return operation(*arguments, **options)

        return call_operation

    for name in FILE_OPERATIONS:
        patch.setattr(os, name, wrap_operation(getattr(os, name)))


def get_model_version(directory):
    """Return "old" or "new", and fail if labels, weights and metrics are not of one model."""
    classifier = load(directory)
    predictions = tuple(classifier.predict(TEXTS))
    assert f'"{predictions[0]}"' in classifier.classifier_.artifacts["metrics.json"]
    return {("billing", "shipping"): "old", ("z", "y"): "new"}[predictions]


def test_model_loads_after_kill_at_any_step(model_directory, new_classifier, tmp_path, monkeypatch):
    (model_directory / "notes.txt").write_text("mine")
    snapshots = []

    def take_snapshot():
        snapshots.append(shutil.copytree(model_directory, tmp_path / f"killed-{len(snapshots)}"))

    with monkeypatch.context() as patch:
        patch_file_operations(patch, take_snapshot)
        new_classifier.save(model_directory, overwrite=True)
    versions = [get_model_version(snapshot) for snapshot in snapshots]
    assert set(versions) == {"old", "new"}
    assert versions == sorted(versions, reverse=True)
    for snapshot in snapshots:
        new_classifier.save(snapshot, overwrite=True)
        assert not list(snapshot.glob(".*"))
        assert (snapshot / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("is_persistent", [False, True])
def test_model_loads_after_error_at_any_step(
    model_directory, new_classifier, tmp_path, monkeypatch, error_type, is_persistent
):
    versions = set()
    for failing_step in range(40):
        directory = shutil.copytree(model_directory, tmp_path / f"copy-{failing_step}")

        def inject_error(steps=count(), failing_step=failing_step):  # noqa: B008
            step = next(steps)
            if step == failing_step or (is_persistent and step > failing_step):
                raise error_type

        with monkeypatch.context() as patch:
            patch_file_operations(patch, inject_error)
            try:
                new_classifier.save(directory, overwrite=True)
            except error_type, InputError:
                versions.add(get_model_version(directory))
    assert versions == {"old", "new"}


def test_language_model_loads_after_kill_at_any_step(tmp_path, monkeypatch):
    directory = shutil.copytree(RELEASED / "format-1-window-model", tmp_path / "model")
    new_model = load(RELEASED / "format-5-language-model")
    expected = {repr(load(directory)), repr(new_model)}
    loaded = set()
    with monkeypatch.context() as patch:
        patch_file_operations(patch, lambda: loaded.add(repr(load(directory))))
        new_model.save(directory, overwrite=True)
    assert loaded == expected


def test_replacement_during_load_is_detected(model_directory, new_classifier, monkeypatch):
    load_scorer = NgramScorer.load

    def replace_then_load(*arguments):
        new_classifier.save(model_directory, overwrite=True)
        return load_scorer(*arguments)

    monkeypatch.setattr(NgramScorer, "load", replace_then_load)
    with pytest.raises(InputError, match="replaced while it was loading"):
        load(model_directory)


def test_replacement_before_verification_is_not_reported_as_damage(
    model_directory, new_classifier, monkeypatch
):
    def replace_then_verify(*arguments):
        new_classifier.save(model_directory, overwrite=True)
        verify_file_records(*arguments)

    monkeypatch.setattr(
        "textlathe.storage.model_directory.verify_file_records", replace_then_verify
    )
    with pytest.raises(InputError, match="replaced while it was loading"):
        load(model_directory)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_overwrite_keeps_modes(model_directory, new_classifier):
    expected = {path: 0o700 if path.is_dir() else 0o600 for path in model_directory.rglob("*")}
    for path, mode in expected.items():
        path.chmod(mode)
    new_classifier.save(model_directory, overwrite=True)
    assert {path: stat.S_IMODE(path.stat().st_mode) for path in expected} == expected


def test_second_writer_is_rejected_until_first_is_killed(
    run_cli, model_directory, training_file, new_classifier, tmp_path
):
    directory = tmp_path / "shared"
    code = (
        "import sys, pathlib; from textlathe.storage.directory_lock import lock_directory\n"
        "with lock_directory(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, directory], **pipes) as holder:
        holder.stdout.readline()
        for command in (
            ["train", training_file, "--overwrite"],
            ["lm", "train", training_file, "--resume"],
            ["lm", "sweep", training_file],
            ["export", model_directory],
        ):
            result = run_cli(*command, "--out", directory)
            assert (result.code, "locked by another" in result.err) == (2, True)
        with pytest.raises(InputError, match="locked by another"):
            new_classifier.save(directory)
        holder.kill()
    assert run_cli("export", model_directory, "--out", directory).code == 0


def test_training_holds_the_lock(run_cli, training_file, tmp_path, monkeypatch):
    command = ["train", training_file, "--model", "ngram", "--out", tmp_path / "m", "--overwrite"]
    save_scorer = NgramScorer.save
    second_runs = []

    def start_second_run(scorer, directory):
        command_line = [sys.executable, "-m", "textlathe", *command]
        second_runs.append(subprocess.run(command_line, capture_output=True, text=True))
        save_scorer(scorer, directory)

    monkeypatch.setattr(NgramScorer, "save", start_second_run)
    assert run_cli(*command).code == 0
    assert {run.returncode for run in second_runs} == {2}
    assert all("locked by another" in run.stderr for run in second_runs)


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_foreign_checkpoint_directory_is_kept(run_cli, training_file, tmp_path, flags, name):
    path = tmp_path / "project" / "unfinished-run" / name
    path.parent.mkdir(parents=True)
    path.write_text('{"mine": true}')
    for command in (["train"], ["lm", "train"]):
        result = run_cli(*command, training_file, "--out", tmp_path / "project", *flags)
        assert (result.code, "not a textlathe checkpoint" in result.err) == (2, True)
    assert path.read_text() == '{"mine": true}'


def test_sweep_keeps_foreign_comparison_page(run_cli, training_file, tmp_path):
    (tmp_path / "comparison.html").write_text("mine")
    result = run_cli("lm", "sweep", training_file, "--out", tmp_path, "--overwrite")
    assert (result.code, "not written by textlathe" in result.err) == (2, True)
