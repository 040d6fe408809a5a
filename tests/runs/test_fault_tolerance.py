"""Runs that are killed, run out of disk space, or are distributed over processes."""

import csv
import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from textlathe.cli import app
from textlathe.runs.output_directory import OutputDirectory
from textlathe.runtime.device import choose_device
from textlathe.runtime.time_budget import TimeBudget
from textlathe.training.checkpoint import Checkpointer

CHECKPOINT_PATTERN = "unfinished-run/*.pt"
# The command line with the dtype of the test process, which --cuda-dtype can override.
CLI_PROGRAM = """
import torch
from textlathe.cli import main
from textlathe.runtime import device

device._choose_dtype = lambda _: {dtype}
main()
"""


def format_set_flags(*settings):
    return [argument for setting in settings for argument in ("--set", setting)]


def read_weights(model_directory):
    """Return the bytes of every tensor file, and a classifier's stacker."""
    paths = (model_directory / "members").rglob("*.safetensors")
    weights = {path.relative_to(model_directory): path.read_bytes() for path in paths}
    manifest = json.loads((model_directory / "model.json").read_text(encoding="utf-8"))
    if manifest["type"] == "classifier":
        weights["stacker"] = manifest["stacker"]
    return weights


def get_training_curve(results):
    """Return the training curve of a language model, or of a classifier's last member."""
    network_results = results["members"][-1] if "members" in results else results
    return network_results["curve"]["train"]


@pytest.fixture(scope="module", params=["classifier", "language model"])
def command(request, make_dataset, make_corpus, encoder_directory, tmp_path_factory):
    """Return a training command, without --out, that saves a checkpoint at each of 60 steps."""
    directory = tmp_path_factory.mktemp("data")
    settings = ["training.checkpoint_seconds=0", "training.steps=60"]
    if request.param == "language model":
        (directory / "corpus.txt").write_text("".join(make_corpus(400)), encoding="utf-8")
        settings += ["model.dropout=0.1", "model.context=32"]
        return ["lm", "train", directory / "corpus.txt", *format_set_flags(*settings)]

    with (directory / "tickets.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(*make_dataset(300), strict=True)])
    settings += ["dropout=0.1", "training.learning_rate=0.003", "tune_embeddings=true"]
    options = ["--model", "ngram", "--model", "probe", "--model", "encoder"]
    options += ["--encoder", encoder_directory]
    options += format_set_flags(*(f"encoder.{setting}" for setting in settings))
    return ["train", directory / "tickets.csv", *options]


@pytest.fixture(scope="module")
def expected_weights(command, tmp_path_factory):
    """Return the weights of an uninterrupted run, which has a cache of its own."""
    directory = tmp_path_factory.mktemp("uninterrupted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTLATHE_CACHE", str(directory / "cache"))
        app([*map(str, command), "--out", str(directory / "model")], standalone_mode=False)
    return read_weights(directory / "model")


def interrupt_after_step(step, monkeypatch):
    original_save = Checkpointer.save

    def save_and_interrupt(self, state):
        original_save(self, state)
        if state["step"] == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpointer, "save", save_and_interrupt)


def start_cli_process(*arguments):
    # The thread count affects the order of floating-point sums.
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    program = CLI_PROGRAM.format(dtype=choose_device().dtype)
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        text=True,
    )


def has_checkpoint_since(output_directory, time_ns):
    try:
        paths = output_directory.glob(CHECKPOINT_PATTERN)
        return any(path.stat().st_mtime_ns > time_ns for path in paths)
    except FileNotFoundError:
        return False


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
def test_run_killed_at_random_times_resumes_to_the_same_weights(
    run_cli, command, expected_weights, tmp_path
):
    directory = tmp_path / "model"
    resume_command = [*command, "--out", directory, "--resume"]
    rng = random.Random(0)
    saved_steps = []
    for signal_number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        start_time_ns = time.time_ns()
        process = start_cli_process(*resume_command)
        while process.poll() is None and not has_checkpoint_since(directory, start_time_ns):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal(signal_number)
        _, stderr = process.communicate()
        assert "Traceback" not in stderr
        saved_steps += [torch.load(path)["step"] for path in directory.glob(CHECKPOINT_PATTERN)]
    assert saved_steps
    assert saved_steps == sorted(saved_steps)

    assert run_cli(*resume_command).code == 0
    assert read_weights(directory) == expected_weights
    assert "finished already" in run_cli(*resume_command).err
    assert not (directory / "unfinished-run").exists()


def test_run_killed_while_committing_its_model_resumes(
    run_cli, command, expected_weights, tmp_path, monkeypatch
):
    killed_directory = tmp_path / "killed"
    original_replace = Path.replace

    def replace_and_copy(source, target):
        original_replace(source, target)
        if Path(target).name == "members":  # copy the state that a kill would leave behind
            shutil.copytree(tmp_path / "model", killed_directory)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        run_cli(*command, "--out", tmp_path / "model")
    assert run_cli("compare", killed_directory).code == 0
    assert run_cli(*command, "--out", killed_directory, "--resume").code == 0
    assert read_weights(killed_directory) == expected_weights
    assert not list(killed_directory.glob(".*"))


def test_run_resumes_after_a_full_disk_only_with_unchanged_inputs(
    run_cli, command, expected_weights, tmp_path, monkeypatch
):
    directory = tmp_path / "model"
    original_save = torch.save

    def save_until_disk_is_full(state, file):
        if state["step"] == 20:
            file.write(b"half")
            raise RuntimeError("unexpected pos") from OSError(errno.ENOSPC, "No space left")
        original_save(state, file)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_until_disk_is_full)
        result = run_cli(*command, "--out", directory)
    assert result.code == 1
    assert "disk is full" in result.err
    assert "--resume" in result.err

    resume_command = [*command, "--out", directory, "--resume"]
    assert "differs in --time" in run_cli(*resume_command, "--time", "1m").err
    changed_command = [str(part).replace("dropout=0.1", "dropout=0.2") for part in resume_command]
    assert ".dropout. To restart" in run_cli(*changed_command).err
    data_path = next(part for part in command if isinstance(part, Path))
    original_content = data_path.read_bytes()
    try:
        data_path.write_bytes(original_content.replace(b"invoice", b"bill", 1))
        assert "differs in the training" in run_cli(*resume_command).err
    finally:
        data_path.write_bytes(original_content)

    # The n-gram member has a checkpoint, so it must not be fitted again.
    monkeypatch.setattr("textlathe.classify.members.ngram.NgramMember.fit", None)
    assert run_cli(*resume_command).code == 0
    assert read_weights(directory) == expected_weights


def test_resumed_run_gets_only_the_remaining_budget(run_cli, command, tmp_path, monkeypatch):
    directory = tmp_path / "model"
    timed_command = [*command, "--time", "10m", "--out", directory]
    interrupt_after_step(5, monkeypatch)
    run_cli(*timed_command)
    (checkpoint_path,) = directory.glob(CHECKPOINT_PATTERN)
    torch.save(torch.load(checkpoint_path) | {"seconds": 599.0}, checkpoint_path)
    results = json.loads(run_cli(*timed_command, "--resume", "--json").out)
    assert 5 < get_training_curve(results)[-1]["step"] < 60
    assert results["seconds"] > 599


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_a_checkpoint_executes_no_code(run_cli, command, tmp_path, monkeypatch):
    directory = tmp_path / "model"
    marker_path = tmp_path / "executed"
    interrupt_after_step(1, monkeypatch)
    run_cli(*command, "--out", directory)
    torch.save({"step": TouchOnUnpickle(marker_path)}, next(directory.glob(CHECKPOINT_PATTERN)))
    assert "is corrupt" in run_cli(*command, "--out", directory, "--resume").err
    assert not marker_path.exists()


def test_two_processes_match_one_and_write_one_directory(command, tmp_path):
    is_classifier = command[0] == "train"
    # Without low precision or per-process randomness, the gradients agree up to rounding.
    settings = ["training.precision=float32", "training.steps=12"]
    settings += ["training.step_rows=9", "training.batch_tokens=128"]
    if is_classifier:
        settings = [f"encoder.{setting}" for setting in (*settings, "dropout=0")]
    else:
        settings += ["model.dropout=0", "data.noise=0", "softmax_samples=0"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]

    def run_and_record(name, launcher):
        """Return the gradients of the first step, and the loss of each step."""
        gradients_path = tmp_path / f"{name}.pt"
        arguments = [sys.executable, *launcher, Path(__file__).with_name("record_gradients.py")]
        arguments += [*command, *format_set_flags(*settings), "--json", "--out", tmp_path / name]
        environment = os.environ | {"GRADIENTS": str(gradients_path)}
        results = json.loads(subprocess.check_output(arguments, env=environment, timeout=240))
        return torch.load(gradients_path), [step["loss"] for step in get_training_curve(results)]

    expected_gradients, expected_losses = run_and_record("one", launcher=[])
    gradients, losses = run_and_record("two", launcher=torchrun)
    assert max(gradient.abs().max() for gradient in expected_gradients) > 1e-3
    torch.testing.assert_close(expected_gradients, gradients, atol=1e-6, rtol=1e-4)

    # The loss of each step depends on all the gradients before it.
    assert len(expected_losses) == 12
    assert losses == pytest.approx(expected_losses, rel=1e-3)
    if not is_classifier:
        expected_embeddings = load_file(tmp_path / "one/members/gpt/model.safetensors")["words"]
        embeddings = load_file(tmp_path / "two/members/gpt/model.safetensors")["words"]
        torch.testing.assert_close(expected_embeddings, embeddings, atol=0.01, rtol=0.02)
    assert len(list((tmp_path / "two/logs").iterdir())) == 1


def test_interrupt_wrapped_by_torch_save_is_reported_as_an_interrupt(tmp_path):
    error = RuntimeError("unexpected pos")
    error.__context__ = KeyboardInterrupt()
    messages = []
    directory = OutputDirectory(tmp_path / "model", overwrite=False, resume=False)
    with (
        pytest.raises(KeyboardInterrupt),
        directory.lock(),
        directory.open_run_state({}, TimeBudget(), messages.append),
    ):
        raise error
    assert messages == ["Stopped before the run was finished."]


def test_run_of_another_release_is_not_resumed(run_cli, command, tmp_path, monkeypatch):
    directory = tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr("textlathe.runs.run_state._STATE_VERSION", 0)
        interrupt_after_step(1, patch)
        run_cli(*command, "--out", directory)
    result = run_cli(*command, "--out", directory, "--resume")
    assert result.code == 2
    assert "only that release can resume it" in result.err
    assert list(directory.glob(CHECKPOINT_PATTERN))
