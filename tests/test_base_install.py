"""What works without the torch extra, and how everything else reports that it is missing.

These tests hide torch if it is installed. .ci/wheel also runs them where it is not.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import textlathe
from textlathe import InputError, TextClassifier, load
from textlathe.runtime.extras import TORCH_INSTALL_HINT

RELEASED = Path(__file__).parent / "released"
ENCODER_DIRECTORY = RELEASED / "format-1/members/probe-tiny"  # a BERT in transformers' format
LANGUAGE_MODEL_DIRECTORY = RELEASED / "format-5-language-model"
TORCH_MODULE_PREFIXES = (
    "classify.members.auxiliary_objective",
    "classify.members.objective",
    "classify.meta_network",
    "export.onnx.tracing",
    "export.transformers.",
    "generation.",
    "lm.",
    "nn.",
    "runtime.cuda_",
    "runtime.device",
    "serve.generate_route",
    "serve.generation_batcher",
    "training.",
)

# Runs each command of a JSON list, and prints the modules of the extra that were imported.
WORKFLOW_SCRIPT = """
import json, sys
from textlathe import cli, create_app, load
from textlathe.runtime import hardware

hardware._has_gpu_driver = lambda: False
hardware._read_cpu_info = dict  # Without AMX, torch is not the faster engine.
for arguments in json.loads(sys.argv[1]):
    cli.app(arguments, standalone_mode=False)
create_app(load(sys.argv[2]))
print(sorted({"torch", "transformers", "tensorboard", "onnxscript"} & set(sys.modules)))
"""


@pytest.fixture
def hide_torch(monkeypatch):
    monkeypatch.setattr("textlathe.runtime.extras._TORCH_EXTRA_MODULES", ["uninstalled_module"])


@pytest.fixture
def data_path(write_csv, make_dataset):
    return write_csv("tickets.csv", ["text", "label"], *make_dataset(150))


def test_only_the_listed_modules_import_torch_at_module_level():
    script = """
import importlib, pkgutil, sys, textlathe

class TorchBlocker:
    def find_spec(self, name, path, target=None):
        if name in ("torch", "transformers"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, TorchBlocker())
for module in pkgutil.walk_packages(textlathe.__path__, "textlathe."):
    if module.name != "textlathe.__main__":
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError:
            print(module.name.removeprefix("textlathe."))
"""
    failed_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "runtime.device" in failed_modules
    assert [name for name in failed_modules if not name.startswith(TORCH_MODULE_PREFIXES)] == []


def test_ngram_and_probe_workflow_does_not_import_torch(data_path, tmp_path):
    model_directory = tmp_path / "model"
    export_directory = tmp_path / "export"
    members = ["--model", "ngram", "--model", "probe", "--encoder", ENCODER_DIRECTORY]
    train = ["train", data_path, "--out", model_directory, "--time", "5m", *members]
    commands = [
        train,
        [*train, "--resume"],
        ["evaluate", model_directory, data_path],
        ["predict", model_directory, data_path, "--explain", "--out", tmp_path / "out.parquet"],
        ["predict", model_directory, tmp_path / "out.parquet", "--out", tmp_path / "out.xlsx"],
        ["label-errors", model_directory, data_path],
        ["drift", model_directory, data_path],
        ["export", model_directory, "--out", export_directory],
        ["compare", model_directory, export_directory, "--data", data_path],
        ["export", RELEASED / "format-1", "--out", tmp_path / "fine-tuned-export"],
    ]
    process = subprocess.run(
        [sys.executable, "-c", WORKFLOW_SCRIPT, json.dumps(commands, default=str), model_directory],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines()[-1] == "[]"
    results = json.loads((model_directory / "metrics.json").read_text(encoding="utf-8"))
    assert [member["kind"] for member in results["members"]] == ["ngram", "probe"]


@pytest.mark.usefixtures("hide_torch")
@pytest.mark.parametrize(("row_count", "expected_count"), [(30, 0), (3000, 1)])
def test_default_run_names_the_extra_only_if_it_would_have_fine_tuned(
    run_cli, write_csv, make_dataset, tmp_path, row_count, expected_count
):
    data_path = write_csv("tickets.csv", ["text", "label"], *make_dataset(row_count))
    output_directory = tmp_path / "model"
    result = run_cli("train", data_path, "--out", output_directory, "--encoder", ENCODER_DIRECTORY)
    assert result.code == 0, result.err
    assert result.err.count(TORCH_INSTALL_HINT) == expected_count
    report = (output_directory / "report.html").read_text(encoding="utf-8")
    assert report.count(".[torch]") == expected_count
    results = json.loads((output_directory / "metrics.json").read_text(encoding="utf-8"))
    assert {member["kind"] for member in results["members"]} == {"ngram", "probe"}


@pytest.mark.usefixtures("hide_torch")
@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "--model", "encoder"],
        ["train", "--model", "ngram", "--model", "bilstm"],
        ["train", "--model", "gpt"],
        ["train", "--recipe", "bert"],
        ["train", "--set", "stack.kind=network"],
        ["train", "--device", "cuda"],
        ["lm", "train"],
        ["lm", "sweep"],
    ],
    ids=" ".join,
)
def test_training_that_needs_torch_fails_before_reading_data(run_cli, tmp_path, arguments):
    unreadable_path = tmp_path / "empty.csv"
    unreadable_path.touch()
    result = run_cli(*arguments, unreadable_path, "--out", tmp_path / "model")
    assert result.code == 2
    assert result.err.endswith(f"needs the torch extra. {TORCH_INSTALL_HINT}\n")
    assert not (tmp_path / "model").exists()


@pytest.mark.usefixtures("hide_torch")
def test_commands_on_a_model_that_needs_torch_name_the_extra(run_cli, data_path, tmp_path):
    out = ["--out", tmp_path / "output"]
    for arguments in (
        ["lm", "generate", LANGUAGE_MODEL_DIRECTORY],
        ["lm", "evaluate", LANGUAGE_MODEL_DIRECTORY, data_path],
        ["lm", "inspect", LANGUAGE_MODEL_DIRECTORY],
        ["export", LANGUAGE_MODEL_DIRECTORY, *out],
        ["export", RELEASED / "format-5-binary", "--format", "transformers", *out],
        ["predict", RELEASED / "format-1-gpt", data_path],
        ["predict", RELEASED / "format-1", data_path, "--device", "cuda"],
        ["train", data_path, "--encoder", LANGUAGE_MODEL_DIRECTORY, *out],
    ):
        result = run_cli(*arguments)
        assert result.code == 2, arguments
        assert result.err.endswith(f"{TORCH_INSTALL_HINT}\n"), arguments
        assert not (tmp_path / "output").exists(), arguments


@pytest.mark.usefixtures("hide_torch")
@pytest.mark.parametrize("command", ["train", "evaluate", "generate", "sweep", "inspect"])
def test_language_model_commands_have_help(run_cli, command):
    result = run_cli("lm", command, "--help")
    assert result.code == 0
    assert f"textlathe lm {command}" in result.out


@pytest.mark.usefixtures("hide_torch")
def test_python_api_names_the_extra(make_dataset):
    with pytest.raises(InputError, match="'encoder' needs the torch extra"):
        TextClassifier(model="encoder").fit(*make_dataset(30))
    with pytest.raises(InputError, match="language model needs the torch extra"):
        load(LANGUAGE_MODEL_DIRECTORY)
    with pytest.raises(InputError, match="LanguageModel needs the torch extra"):
        textlathe.LanguageModel()
