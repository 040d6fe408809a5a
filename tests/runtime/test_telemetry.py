"""Telemetry is off when a library is first imported, and importing textlathe changes nothing."""

import os
import subprocess
import sys
from pathlib import Path

EXPORTED_MODEL = Path(__file__).parents[1] / "released" / "format-3-exported"

PROGRAM = """
import os, signal, sys

def get_state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM)

initial_state = get_state()
import textlathe, textlathe.cli, textlathe.runtime.hub, textlathe.runtime.metrics_logger
import textlathe.storage.model_directory
assert get_state() == initial_state

def print_variable(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)  # Before the import, so that a regression sends nothing.

sys.addaudithook(print_variable)
textlathe.load(sys.argv[1]).predict(["a"])
"""


def run_program(program, *arguments):
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "HF_HUB_OFFLINE": "1"}
    environment |= {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, env=environment, text=True)


def test_onnx_runtime_telemetry_is_disabled_before_its_import():
    assert run_program(PROGRAM, EXPORTED_MODEL) == "1\n"


DATASETS_PROGRAM = """
import os, sys
from textlathe.data.io.hub_datasets import read_hub_dataset

def print_variable(event, arguments):
    if event == "import" and arguments[0] == "datasets":
        print(os.environ.get("HF_UPDATE_DOWNLOAD_COUNTS"), flush=True)
        os._exit(0)  # Before the import, so that no request is made.

sys.addaudithook(print_variable)
read_hub_dataset("sst2", "train")
"""


def test_datasets_telemetry_is_disabled_before_its_import():
    assert run_program(DATASETS_PROGRAM) == "0\n"
