"""A float32 export reproduces the probabilities of each architecture."""

import pytest

from textlathe import export_model, load

pytestmark = pytest.mark.usefixtures("force_float32")

LONG_TEXT = "refund " * 99  # exceeds the tiny encoder's maximum length


def assert_export_matches_original(model_directory, texts):
    """Export the model in float32, compare both on texts, and return the export."""
    output_directory = model_directory / "export"
    export_model(model_directory, output_directory, int8=False, cascade=False)
    exported = load(output_directory)
    with pytest.MonkeyPatch.context() as patch:  # torch is the reference
        patch.setattr("textlathe.inference.networks.is_torch_faster", lambda *_, **__: True)
        original = load(model_directory)
    assert exported.predict_proba(texts) == pytest.approx(original.predict_proba(texts), abs=1e-4)
    assert exported.truncated(texts).tolist() == original.truncated(texts).tolist()
    return exported


@pytest.mark.parametrize("head", ["mean", "stock"])
@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "mpnet", "modernbert"])
def test_encoder_export_matches_on_pairs(
    architecture, head, train_model, create_encoder, make_dataset, tmp_path
):
    texts, labels = make_dataset(60)
    pairs = list(zip(texts, reversed(texts), strict=True))
    encoder = create_encoder(tmp_path / "pretrained", architecture)
    model_directory = train_model(
        tmp_path / "model", pairs, labels, ["probe", "encoder"], encoder, {"encoder.head": head}
    )
    assert_export_matches_original(model_directory, [*pairs, ("", ""), (LONG_TEXT, "help")])


def test_multi_label_export_matches_with_chunked_probe_and_bilstm(
    train_model, encoder_directory, make_dataset, tmp_path
):
    texts, labels = make_dataset(60)
    label_sets = [
        [label, "polite"] if "please" in text else [label]
        for text, label in zip(texts, labels, strict=True)
    ]
    overrides = {"probe.windows": 4, "probe.max_tokens": 8, "bilstm.width": 8}
    model_directory = train_model(
        tmp_path / "model", texts, label_sets, ["probe", "bilstm"], encoder_directory, overrides
    )
    exported = assert_export_matches_original(model_directory, [*texts, "", LONG_TEXT])
    assert exported.classifier_.task == load(model_directory).classifier_.task


@pytest.mark.parametrize("architecture", ["native", "openai-gpt", "llama"])
def test_decoder_export_matches(
    architecture, train_model, language_model_directory, create_decoder, make_dataset, tmp_path
):
    if architecture == "native":
        decoder = language_model_directory
    else:
        decoder = create_decoder(tmp_path / "pretrained", architecture)
    texts, labels = make_dataset(60)
    model_directory = train_model(tmp_path / "model", texts, labels, ["gpt"], decoder)
    assert_export_matches_original(model_directory, [*texts, ""])
