"""A command imports a slow library only when it needs it."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "forbidden_module"),
    [
        (["--help"], 0, "numpy"),
        (["predict", "model", "-"], 0, "torch"),
        (["predict", "model", "-", "--out-of-scope"], 0, "scipy"),
        (["train", "train.csv", "--model", "ngram", "--out", "new"], 0, "torch"),
        # The missing file is the last input that a run validates.
        (["train", "train.csv", "--test", "missing.csv", "--out", "new"], 2, "torch"),
        (["lm", "train", "train.csv", "--test", "missing.txt", "--out", "new"], 2, "torch"),
    ],
    ids=["help", "predict", "out of scope", "ngram", "invalid train", "invalid lm train"],
)
def test_command_does_not_import_unneeded_libraries(
    model_directory, data_path, tmp_path, arguments, expected_exit_code, forbidden_module
):
    command = [sys.executable, "-X", "importtime", "-m", "textlathe", *arguments]
    process = subprocess.run(
        command, input="my parcel\n", capture_output=True, text=True, cwd=tmp_path
    )
    assert process.returncode == expected_exit_code
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {forbidden_module, "sklearn", "transformers"}
