"""A reader rejects every key and type that it does not know, except under "metadata"."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from textlathe import InputError, load
from textlathe.storage.checksums import build_file_records
from textlathe.storage.manifest import find_member
from textlathe.storage.model_directory import read_classifier_manifest, read_manifest

RELEASED = Path(__file__).parents[1] / "released"
# The path of one record of each kind in the manifest of format-5-exported.
VARIANT_PATHS = [(), ("task",), ("members", 1, "network"), ("stacker",), ("cascade", 0, "stacker")]
OTHER_RECORD_PATHS = [
    ("columns",),
    ("members", 0),
    ("cascade", 0),
    ("risk_coverage", 0),
    ("files", "ngram/input.json"),
]


@pytest.fixture
def export_directory(tmp_path):
    return shutil.copytree(RELEASED / "format-5-exported", tmp_path / "model")


def update_json(path, record_path=(), **changes):
    content = json.loads(path.read_text(encoding="utf-8"))
    reduce(getitem, record_path, content).update(changes)
    path.write_text(json.dumps(content), encoding="utf-8")


@pytest.mark.parametrize("record_path", VARIANT_PATHS, ids=str)
def test_unknown_type_asks_for_upgrade(export_directory, record_path):
    update_json(export_directory / "model.json", record_path, type="future")
    with pytest.raises(InputError, match=r"unknown type 'future'\. Upgrade textlathe"):
        load(export_directory)


@pytest.mark.parametrize("record_path", VARIANT_PATHS + OTHER_RECORD_PATHS, ids=str)
def test_unknown_key_asks_for_upgrade(export_directory, record_path):
    update_json(export_directory / "model.json", record_path, future=True)
    with pytest.raises(InputError, match=r"unknown key 'future'\. Upgrade textlathe"):
        load(export_directory)


def test_unknown_member_type_asks_for_upgrade_or_registration(export_directory):
    update_json(export_directory / "model.json", ("members", 0), type="future")
    with pytest.raises(InputError, match=r"unknown type 'future'\. Upgrade textlathe .* registers"):
        load(export_directory)


@pytest.mark.parametrize(
    ("name", "member_file", "changes"),
    [
        ("exported", "ngram/input.json", {"future": 1}),
        ("exported", "probe-tiny/input.json", {"future": 1}),
        ("language-model", "gpt/decoder.json", {"future": 1}),
        ("language-model", "gpt/decoder.json", {"type": "future"}),
        ("language-model", "gpt/decoder.json", {"tokenizer": "future"}),
        ("language-model", "gpt/decoder.json", {"protocol": "future"}),
    ],
)
def test_unknown_setting_in_member_file_is_rejected(tmp_path, name, member_file, changes):
    directory = shutil.copytree(RELEASED / f"format-5-{name}", tmp_path / "model")
    update_json(directory / "members" / member_file, **changes)
    update_json(directory / "model.json", files=build_file_records(directory / "members"))
    with pytest.raises(InputError, match="'future'"):
        load(directory)


def test_metadata_is_ignored(export_directory):
    update_json(export_directory / "model.json", metadata={"future": {"type": "anything"}})
    assert load(export_directory).predict(["refund the invoice"]) == ["billing"]


@pytest.mark.parametrize("key", ["type", "task", "members", "stacker", "files"])
def test_missing_key_is_named(export_directory, key):
    path = export_directory / "model.json"
    manifest = json.loads(path.read_text(encoding="utf-8"))
    del manifest[key]
    path.write_text(json.dumps(manifest), encoding="utf-8")
    with pytest.raises(InputError, match=f"corrupt: the model lacks the key '{key}'"):
        load(export_directory)


def test_member_order_survives_sorted_keys(tmp_path):
    load(RELEASED / "format-1", device="cpu").save(tmp_path / "model")
    path = tmp_path / "model/model.json"
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")), sort_keys=True))
    names = [member["name"] for member in read_manifest(path.parent)["members"]]
    assert names == ["ngram", "probe-tiny", "encoder-tiny"]


def test_find_member_filters_by_network_and_member_type():
    manifest = read_manifest(RELEASED / "format-1")
    assert find_member(manifest, "mean_pooling_encoder")["name"] == "probe-tiny"
    encoder = find_member(manifest, "mean_pooling_encoder", member_type="network")
    assert encoder["name"] == "encoder-tiny"
    assert find_member(manifest, "decoder", "onnx") is None


def test_language_model_is_rejected_as_classifier():
    with pytest.raises(InputError, match="holds a language model"):
        read_classifier_manifest(RELEASED / "format-5-language-model")
