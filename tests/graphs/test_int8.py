"""Members run in int8 where a check allows it, and their directories still serve torch."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from textlathe import TextClassifier, export_model, load
from textlathe.data.inputs import InputBatch
from textlathe.graphs import int8, quantization
from textlathe.graphs.checkpoint_network import CheckpointNetwork
from textlathe.inference import embedder as embedder_module
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.runtime.hardware import Hardware

pytestmark = pytest.mark.usefixtures("force_float32")

CPU = Hardware(device_name="cpu", dtype_name="float32", description="CPU")
FINE_TUNING = {"encoder.training.steps": 40, "encoder.training.learning_rate": 0.003}


@pytest.fixture(autouse=True)
def quantize_tiny_networks(monkeypatch):
    monkeypatch.setattr(int8, "_MIN_GRAPH_BYTES", 0)
    monkeypatch.setattr(quantization, "_MIN_QUANTIZED_TABLE_ROWS", 8)


@pytest.fixture
def break_quantization(monkeypatch):
    quantize_symmetric = quantization._quantize_symmetric

    def quantize_with_reversed_rows(matrix, **options):
        values, scales = quantize_symmetric(matrix, **options)
        return values[::-1], scales

    monkeypatch.setattr(quantization, "_quantize_symmetric", quantize_with_reversed_rows)


@pytest.fixture
def train_member(encoder_directory, make_dataset, tmp_path):
    """Return a function that trains and saves one member, and returns the estimator."""

    def train_member(kind, settings=None):
        estimator = TextClassifier(
            model=kind, encoder=encoder_directory, settings=settings, device="cpu", verbose=False
        )
        estimator.fit(*make_dataset(1200 if kind == "encoder" else 120)).save(tmp_path / "model")
        return estimator

    return train_member


@pytest.fixture
def inputs(make_dataset):
    return InputBatch(make_dataset(60, seed=1)[0])


def list_network_files(directory):
    (member_directory,) = (path for path in (directory / "members").iterdir() if path.is_dir())
    return {path.name for path in member_directory.iterdir()} & {"int8.onnx", "model.safetensors"}


def load_on_torch(directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textlathe.inference.networks.is_torch_faster", lambda *_, **__: True)
        return load(directory, device="cpu")


def test_probe_saves_only_its_int8_graph(train_member, inputs, tmp_path):
    estimator = train_member("probe")
    directory = tmp_path / "model"
    assert list_network_files(directory) == {"int8.onnx"}
    (member,) = json.loads((directory / "model.json").read_text())["members"]
    assert member["network"] == {"type": "mean_pooling_encoder", "is_int8": True}

    expected = estimator.predict_proba(inputs.first)
    export_model(directory, tmp_path / "int8")
    for copy in (
        load(directory, device="cpu"),
        load(tmp_path / "int8"),
        pickle.loads(pickle.dumps(estimator)),
    ):
        np.testing.assert_allclose(copy.predict_proba(inputs.first), expected, atol=1e-6)

    result = export_model(directory, tmp_path / "float32", int8=False)
    assert result["members"] == {"probe-tiny": "float32"}
    dequantized = load(tmp_path / "float32").predict_proba(inputs.first)
    np.testing.assert_allclose(dequantized, expected, atol=0.03)
    on_torch = load_on_torch(directory).predict_proba(inputs.first)
    np.testing.assert_allclose(on_torch, dequantized, atol=1e-4)


def test_prediction_imports_no_slow_library(train_member, tmp_path):
    train_member("probe")
    script = (
        "import sys, textlathe; model = textlathe.load(sys.argv[1], device='cpu');"
        "label, = model.predict(['my parcel delivery']);"
        "print(label, *{'torch', 'transformers', 'onnx', 'huggingface_hub'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output == "shipping\n"


def test_fine_tuned_member_keeps_its_weights_beside_its_int8_graph(
    train_member, run_cli, inputs, tmp_path
):
    expected = train_member("encoder", FINE_TUNING).predict_proba(inputs.first)
    directory = tmp_path / "model"
    assert list_network_files(directory) == {"int8.onnx", "model.safetensors"}
    loaded = load(directory, device="cpu")
    np.testing.assert_allclose(loaded.predict_proba(inputs.first), expected, atol=1e-6)
    on_torch = load_on_torch(directory)
    np.testing.assert_allclose(on_torch.predict_proba(inputs.first), expected, atol=0.03)
    result = run_cli("export", directory, "--format", "transformers", "--out", tmp_path / "out")
    assert result.code == 0, result.err


@pytest.mark.parametrize(("kind", "settings"), [("probe", None), ("encoder", FINE_TUNING)])
def test_inaccurate_int8_falls_back_to_float32(
    kind, settings, break_quantization, train_member, inputs, tmp_path
):
    probabilities = train_member(kind, settings).predict_proba(inputs.first)
    assert list_network_files(tmp_path / "model") == {"model.safetensors"}
    expected = load_on_torch(tmp_path / "model").predict_proba(inputs.first)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_engine_setting_disables_int8(train_member, tmp_path):
    train_member("probe", {"probe.engine": "float32"})
    assert list_network_files(tmp_path / "model") == {"model.safetensors"}


@pytest.mark.parametrize("max_chunks", [1, 3])
def test_embedding_does_not_depend_on_the_batch(max_chunks, encoder_directory, inputs):
    encoder = open_encoder(encoder_directory, max_tokens=8, max_chunks=max_chunks)
    network = open_embedder(encoder, CPU, inputs).network
    assert network.is_int8
    tokens = encoder.tokenizer(inputs)
    expected = [network.run(tokens.take([index]))[0] for index in range(len(tokens))]
    np.testing.assert_allclose(network.run(tokens), expected, atol=1e-6)


@pytest.mark.parametrize("architecture", ["roberta", "distilbert", "mpnet"])
def test_dequantized_weights_are_close_to_the_original(
    architecture, create_encoder, inputs, tmp_path
):
    encoder = open_encoder(create_encoder(tmp_path, architecture))
    original = open_embedder(encoder, CPU, inputs, engine="float32").network.checkpoint
    restored = open_embedder(encoder, CPU, inputs).network.restore_checkpoint()
    assert restored.weights.keys() == original.weights.keys()
    for key, weight in original.weights.items():
        np.testing.assert_allclose(restored.weights[key], weight, atol=0.002)


def test_fingerprint_depends_on_the_network_and_not_on_the_texts(encoder_directory, inputs):
    encoder = open_encoder(encoder_directory)
    cls_encoder = replace(encoder, pooling=replace(encoder.pooling, modes=("cls",)))
    fingerprints = [
        open_embedder(variant, CPU, inputs, engine=engine, layer_count=layer_count).fingerprint
        for engine in ("int8", "float32", "torch")
        for variant, layer_count in ((encoder, None), (encoder, 1), (cls_encoder, None))
    ]
    assert len(set(fingerprints)) == len(fingerprints)
    assert open_embedder(encoder, CPU, inputs.slice_rows(30, 60)).fingerprint == fingerprints[0]


@pytest.mark.parametrize(("torch_seconds", "expected"), [(5, "torch"), (90, "int8")])
def test_amx_uses_the_engine_that_measures_faster(
    torch_seconds, expected, encoder_directory, inputs, monkeypatch
):
    def simulate_seconds(network, tokens):
        return 100 if isinstance(network, CheckpointNetwork) else torch_seconds

    monkeypatch.setattr(embedder_module, "_measure_seconds", simulate_seconds)
    embedder = open_embedder(open_encoder(encoder_directory), replace(CPU, has_amx=True), inputs)
    assert embedder.timed_engine == expected
    assert isinstance(embedder.network, CheckpointNetwork) == (expected == "int8")
