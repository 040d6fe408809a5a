"""`export_model` and `textlathe export`: quantization, privacy, imports and invalid input."""

import json
import pickle
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import onnx
import pytest

from textlathe import InputError, export_model, load
from textlathe.data.inputs import InputBatch
from textlathe.graphs import quantization

pytestmark = pytest.mark.usefixtures("force_float32")

TRAIN_ROW_COUNT = 900


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory, train_model, make_dataset, encoder_directory):
    root = tmp_path_factory.mktemp("export")
    texts, labels = make_dataset(TRAIN_ROW_COUNT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTLATHE_CACHE", str(root / "cache"))
        return train_model(root / "model", texts, labels, ["ngram", "probe"], encoder_directory)


@pytest.fixture
def int8_export(model_directory, force_float32):
    """The directory and the result of one shared export without a cascade."""
    return export_once(model_directory)


@cache  # A module-scoped fixture would run before force_float32.
def export_once(model_directory):
    directory = model_directory.with_name("int8")
    return directory, export_model(model_directory, directory, cascade=False)


def test_command_writes_a_self_contained_model_without_texts(
    run_cli, model_directory, make_dataset, encoder_directory, tmp_path
):
    output_directory = tmp_path / "export"
    result = run_cli("export", model_directory, "--out", output_directory)
    for expected in ("MB", "texts/s", "agrees with the original", "int8"):
        assert expected in result.out
    content = b"".join(path.read_bytes() for path in output_directory.rglob("*") if path.is_file())
    train_texts, _ = make_dataset(TRAIN_ROW_COUNT)
    assert not [text for text in [*train_texts, encoder_directory] if text.encode() in content]
    assert not list(output_directory.rglob("unseen*"))

    exported = load(output_directory.rename(tmp_path / "moved"))
    _, exit_stages = exported.classifier_.run_cascade(
        InputBatch(["my refund invoice", "words unheard of"])
    )
    assert exit_stages.tolist() == [0, 1]
    texts, labels = make_dataset(90, seed=1)
    assert exported.evaluate(texts, labels, min_accuracy=0.9)["accuracy"] > 0.97
    assert exported.explain(["my parcel please"])[0][0].word == "parcel"
    exported.save(tmp_path / "copy")
    for copy in (load(tmp_path / "copy"), pickle.loads(pickle.dumps(exported))):
        assert copy.predict_proba(texts) == pytest.approx(exported.predict_proba(texts))


def test_int8_predictions_do_not_depend_on_the_batch(int8_export, make_dataset):
    directory, result = int8_export
    assert result["members"]["probe-tiny"] == "int8"
    assert result["trial"]["agreement"] > 0.99
    exported = load(directory)
    texts, _ = make_dataset(50, seed=1)
    expected = np.concatenate([exported.predict_proba([text]) for text in texts])
    assert exported.predict_proba(texts) == pytest.approx(expected, abs=1e-5)


def test_sum_of_two_int8_products_fits_in_int16(int8_export):
    directory, _ = int8_export
    graph = onnx.load(directory / "members/probe-tiny/network.onnx").graph
    weight_names = {node.input[1] for node in graph.node if node.op_type == "MatMulIntegerToFloat"}
    max_weight = max(
        int(abs(onnx.numpy_helper.to_array(tensor)).max())
        for tensor in graph.initializer
        if tensor.name in weight_names
    )
    assert 2**14 < 2 * 255 * max_weight < 2**15


def test_member_stays_in_float32_if_int8_changes_predictions(
    train_model, encoder_directory, make_dataset, tmp_path, monkeypatch
):
    texts, labels = make_dataset(300)
    model_directory = train_model(tmp_path / "model", texts, labels, ["probe"], encoder_directory)
    quantize_symmetric = quantization._quantize_symmetric

    def quantize_with_reversed_rows(matrix, **options):
        values, scales = quantize_symmetric(matrix, **options)
        return values[::-1], scales

    monkeypatch.setattr(quantization, "_MIN_QUANTIZED_TABLE_ROWS", 8)
    monkeypatch.setattr(quantization, "_quantize_symmetric", quantize_with_reversed_rows)
    result = export_model(model_directory, tmp_path / "export")
    assert result["members"] == {"probe-tiny": "float32"}
    assert "changed too many predictions" in result["notes"][0]


def test_export_uses_synthetic_texts_unless_given_data(
    run_cli, model_directory, make_dataset, write_csv, tmp_path
):
    directory = tmp_path / "model"
    shutil.copytree(model_directory, directory, ignore=shutil.ignore_patterns("metrics.json"))
    command = ["export", directory, "--json"]
    result = json.loads(run_cli(*command, "--out", tmp_path / "synthetic").out)
    assert result["members"]["probe-tiny"] == "int8"
    assert result["trial"]["synthetic"] is True
    assert result["cascade"]

    data_path = write_csv("new.csv", ["text"], make_dataset(150, seed=1)[0])
    result = json.loads(run_cli(*command, "--out", tmp_path / "real", "--data", data_path).out)
    assert result["members"]["probe-tiny"] == "int8"
    assert result["trial"]["texts"] == 150
    assert result["trial"]["synthetic"] is False
    assert result["cascade"]


def test_predicting_and_serving_an_export_import_no_training_library(int8_export):
    directory, _ = int8_export
    script = (
        "import sys, textlathe, textlathe.cli, textlathe.serve.server;"
        "model = textlathe.load(sys.argv[1]); textlathe.create_app(model);"
        "imported = {'torch', 'transformers', 'onnx'} & set(sys.modules);"
        "print(*model.predict(['my parcel']), *imported)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, directory], text=True)
    assert output == "shipping\n"


def test_invalid_arguments_are_rejected_without_output(
    run_cli, model_directory, int8_export, language_model_directory, write_csv, tmp_path
):
    export_directory, _ = int8_export
    output_directory = tmp_path / "export"
    out = ["--out", output_directory]
    empty_data_path = write_csv("empty.csv", ["text"], [])
    for arguments, expected_message in [
        ([model_directory, "--out", export_directory], "is not empty"),
        ([model_directory, *out, "--data", empty_data_path], "100 texts or more, not 0"),
        ([export_directory, *out], "already an export"),
        ([language_model_directory, *out, "--format", "onnx"], "--format transformers"),
        ([model_directory, *out, "--tolerance", 5], "as a fraction"),
    ]:
        result = run_cli("export", *arguments)
        assert result.code == 2, result.err
        assert expected_message in result.err
    assert not output_directory.exists()


def test_export_rejects_a_gpu_device(int8_export):
    directory, _ = int8_export
    with pytest.raises(InputError, match="runs on the CPU"):
        load(directory, device="cuda")


def test_corrupt_onnx_file_is_an_input_error(run_cli, model_directory, write_csv, tmp_path):
    directory = tmp_path / "export"
    run_cli("export", model_directory, "--out", directory, "--no-cascade")
    (directory / "members/probe-tiny/network.onnx").write_bytes(b"half")
    result = run_cli("predict", directory, write_csv("new.csv", ["text"], ["my parcel"]))
    assert result.code == 2
    assert "is corrupt" in result.err
