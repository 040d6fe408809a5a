"""Model directories as each format wrote them. A directory in tests/released is never changed."""

import json
from pathlib import Path

import numpy as np
import pytest

from textlathe import load
from textlathe.storage.manifest import FORMAT_VERSION

RELEASED = Path(__file__).parents[1] / "released"
DIRECTORIES = sorted(RELEASED.glob("format-*"))


def assert_expected_outputs(model, released_directory):
    expected = json.loads((released_directory / "expected.json").read_text(encoding="utf-8"))
    # The tolerances allow for bfloat16, which only some CPUs compute in.
    if "scores" in expected:
        assert model.evaluate(expected["texts"]) == pytest.approx(expected["scores"], rel=0.01)
    else:
        assert model.classes_.tolist() == expected["labels"]
        probabilities = model.predict_proba(expected["texts"])
        np.testing.assert_allclose(probabilities, expected["probabilities"], atol=0.03)
    if "out_of_scope_scores" in expected:
        scores = model.out_of_scope_score(expected["texts"])
        np.testing.assert_allclose(scores, expected["out_of_scope_scores"], atol=0.01)
        threshold = model.find_operating_point(min_recall=0.8)["threshold"]
        assert threshold == pytest.approx(expected["recall_threshold"])
        accuracy = model.drift(expected["texts"])["accuracy"]["held_out"]
        assert accuracy == pytest.approx(expected["held_out_accuracy"])


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_every_format_has_a_released_directory():
    versions = {int(directory.name.split("-")[1]) for directory in DIRECTORIES}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_released_directory_keeps_its_outputs_and_saves_in_current_format(directory, tmp_path):
    original_files = read_files(directory)
    model = load(directory, device="cpu")
    assert_expected_outputs(model, directory)

    model.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model/model.json").read_text(encoding="utf-8"))
    assert manifest["format_version"] == FORMAT_VERSION
    assert manifest["is_exported"] == directory.name.endswith("exported")
    assert_expected_outputs(load(tmp_path / "model", device="cpu"), directory)
    assert read_files(directory) == original_files
