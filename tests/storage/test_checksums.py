"""A missing or changed file under members/ is reported by name; the artifacts are not checked."""

import json
import re
import shutil
from pathlib import Path

import pytest

from textlathe import InputError, load
from textlathe.storage.layout import ARTIFACT_FILES

RELEASED = Path(__file__).parents[1] / "released"
MEMBER_FILES = sorted(
    path.relative_to(RELEASED).as_posix()
    for path in RELEASED.glob("format-5-*/members/**/*")
    if path.is_file()
)
WEIGHTS_FILE = "members/ngram/weights.safetensors"


def zero_third_quarter(path):
    content = bytearray(path.read_bytes())
    quarter_size = len(content) // 4
    content[2 * quarter_size : 3 * quarter_size] = bytes(quarter_size)
    path.write_bytes(content)


@pytest.mark.parametrize("released_path", MEMBER_FILES)
def test_changed_or_missing_file_is_named(released_path, tmp_path):
    directory_name, _, file_name = released_path.partition("/")
    directory = shutil.copytree(RELEASED / directory_name, tmp_path / "model")
    path = directory / file_name

    zero_third_quarter(path)
    with pytest.raises(InputError, match=re.escape(f"{file_name} does not match its checksum")):
        load(directory)
    path.write_bytes(b"short")
    with pytest.raises(InputError, match=re.escape(f"{file_name} has 5 bytes")):
        load(directory)
    path.unlink()
    if path.name == "row-hashes.safetensors":
        assert load(directory).classifier_.row_hashes is None
    elif path.name == "drift-profile.safetensors":
        assert load(directory).classifier_.drift_profile is None
    else:
        with pytest.raises(InputError, match=re.escape(f"{file_name} is missing")):
            load(directory)


def test_manifest_records_every_member_file(model_directory):
    manifest = json.loads((model_directory / "model.json").read_text(encoding="utf-8"))
    members_directory = model_directory / "members"
    paths = filter(Path.is_file, members_directory.rglob("*"))
    expected = {path.relative_to(members_directory).as_posix() for path in paths}
    assert manifest["files"].keys() == expected


def test_artifacts_and_unrecorded_files_are_not_verified(model_directory):
    (model_directory / "members/ngram/.DS_Store").write_bytes(b"\0")
    for name in ARTIFACT_FILES:
        (model_directory / name).write_text("edited")
        assert load(model_directory).predict(["refund the invoice"]) == ["billing"]
        (model_directory / name).unlink()
    assert load(model_directory).predict(["refund the invoice"]) == ["billing"]


def test_only_commands_that_load_weights_verify_them(
    run_cli, model_directory, training_file, tmp_path
):
    zero_third_quarter(model_directory / WEIGHTS_FILE)
    for command in (
        ["predict", model_directory, training_file],
        ["evaluate", model_directory, training_file],
        ["export", model_directory, "--out", tmp_path / "exported"],
    ):
        result = run_cli(*command)
        assert result.code == 2
        assert WEIGHTS_FILE in result.err
    assert run_cli("compare", model_directory).code == 0
    assert run_cli("label-errors", model_directory, training_file).code == 0


def test_corrupt_model_can_be_overwritten(model_directory):
    classifier = load(model_directory)
    zero_third_quarter(model_directory / WEIGHTS_FILE)
    classifier.save(model_directory, overwrite=True)
    assert load(model_directory).predict(["refund the invoice"]) == ["billing"]
