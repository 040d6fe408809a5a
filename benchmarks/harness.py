"""The command line, subprocess measurements and result files that all benchmark scripts share.

A script defines its cases as a dict from a name to a function. The function takes the parsed
arguments and a temporary directory. It returns a list with one JSON record for each measured
system, whose key "system" holds the system's name.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil

BENCHMARK_DIRECTORY = Path(__file__).parent
RESULTS_DIRECTORY = BENCHMARK_DIRECTORY / "results"
TEXTLATHE_COMMAND = ["-m", "textlathe"]  # arguments of the Python interpreter
MEMORY_POLL_SECONDS = 0.05

_RECORDED_LIBRARIES = ("textlathe", "torch", "transformers", "scikit-learn", "onnxruntime")
# This runs in a subprocess, so that the parent does not import torch or initialize a GPU.
_PRINT_DEVICE_CODE = """
import json
from textlathe.runtime.device import choose_device
print(json.dumps(str(choose_device())))
"""


class ProcessResult(NamedTuple):
    output: Any  # the JSON value on standard output, or None if that is empty
    peak_gigabytes: float  # of resident memory


def measure_process(command, **environment):
    """Run Python with the arguments in command and the extra variables in environment."""
    with tempfile.TemporaryFile() as stdout:
        process = psutil.Popen(
            [sys.executable, *map(str, command)], stdout=stdout, env=os.environ | environment
        )
        peak_bytes = 0
        while process.poll() is None:
            try:
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            except psutil.NoSuchProcess:
                break
            time.sleep(MEMORY_POLL_SECONDS)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
        stdout.seek(0)
        return ProcessResult(json.loads(stdout.read() or "null"), peak_bytes / 1e9)


def measure_training(arguments, output_directory):
    """Run a textlathe training command with an empty cache, and return its results and its cost.

    The results are the contents of metrics.json. The cost holds the seconds until the model was
    saved, the peak memory and the device.
    """
    start_time = time.time()
    command = [*TEXTLATHE_COMMAND, *arguments, "--out", output_directory, "--json"]
    results, gigabytes = measure_process(command, TEXTLATHE_CACHE=f"{output_directory}-cache")
    seconds = (output_directory / "model.json").stat().st_mtime - start_time
    return results, {"seconds": seconds, "gigabytes": gigabytes, "device": results["device"]}


def measure_seconds(function, *arguments):
    """Return the wall-clock time of one call of function."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def build_set_flags(overrides):
    """Return the command-line arguments for recipe overrides of the form "key=value"."""
    return [argument for override in overrides for argument in ("--set", override)]


def build_parser(cases, description):
    """Return a parser of the arguments that every script takes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "data_directory",
        nargs="?",
        type=Path,
        metavar="DATA_DIR",
        help="has a subdirectory for each data set; omit it to print the saved results",
    )
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="run a three-minute version and save no results"
    )
    return parser


def run_cases(cases, parser, print_records):
    """Run, save and print the selected cases. Without a data directory, print saved results."""
    args = parser.parse_args()
    if unknown_names := set(args.cases) - set(cases):
        parser.error(f"unknown case {unknown_names.pop()!r}; choose from {', '.join(cases)}")
    is_complete_run = not (args.quick or getattr(args, "only", None))
    for name in args.cases or cases:
        result_path = RESULTS_DIRECTORY / f"{name}.json"
        if args.data_directory is None:
            if result_path.exists():
                print_records(name, json.loads(result_path.read_text(encoding="utf-8"))["systems"])
            continue
        with tempfile.TemporaryDirectory() as directory:
            records = cases[name](args, Path(directory))
        if is_complete_run:
            _save_records(records, result_path)
        print_records(name, records)


def _save_records(records, path):
    contents = {
        "systems": records,
        "versions": {library: version(library) for library in _RECORDED_LIBRARIES},
        "device": measure_process(["-c", _PRINT_DEVICE_CODE]).output,
    }
    path.write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")


def print_speedups(case_name, records):
    """Print throughputs and textlathe's speedups, for systems named "workload: system"."""
    print(f"\n{case_name}")
    throughputs = {record["system"]: record["per_second"] for record in records}
    for name, throughput in throughputs.items():
        workload = name.partition(":")[0]
        speedup = throughputs[f"{workload}: textlathe"] / throughput
        print(f"  {name:44}{throughput:8.0f} per second{speedup:7.2f}x")


def print_measurements(case_name, records):
    """Print every floating-point value of each record."""
    print(f"\n{case_name}")
    for record in records:
        measurements = (
            f"{key} {value:.4g}" for key, value in record.items() if isinstance(value, float)
        )
        print(f"  {record['system']:29} {', '.join(measurements)}")
