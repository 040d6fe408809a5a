import numpy as np
import pytest
from torch import nn

import textlathe
from textlathe import InputError, TextClassifier
from textlathe.data.inputs import InputBatch
from textlathe.inference.embedding import embed_with_member


def fit_classifier(dataset, **options):
    return TextClassifier(verbose=False, **options).fit(*dataset)


@pytest.mark.parametrize("architecture", ["bert", "qwen3"])
def test_probe_embeds_as_its_encoder_does(
    create_sentence_transformer, make_dataset, tmp_path, force_float32, architecture
):
    directory = create_sentence_transformer(
        architecture, "lasttoken", prompt="help ", dense_activations=[nn.Tanh()], normalize=True
    )
    classifier = fit_classifier(make_dataset(45), model="probe", encoder=directory)
    classifier.save(tmp_path / "model")
    texts = make_dataset(5, seed=1)[0]
    expected = textlathe.embed(texts, directory)
    assert classifier.embed(texts) == pytest.approx(expected, abs=1e-5)
    assert textlathe.load(tmp_path / "model").embed(texts) == pytest.approx(expected, abs=1e-5)


def test_fine_tuned_member_embeds_alike_on_both_engines_and_in_an_export(
    create_sentence_transformer, make_dataset, tmp_path, force_float32
):
    directory = create_sentence_transformer(pooling_mode="cls", dense_activations=[nn.Tanh()])
    settings = {"encoder.engine": "torch", "encoder.training.epochs": 1}
    classifier = fit_classifier(
        make_dataset(45), model="encoder", encoder=directory, settings=settings
    )
    classifier.save(tmp_path / "model")
    textlathe.export_model(tmp_path / "model", tmp_path / "export")
    texts = make_dataset(5, seed=1)[0]
    expected = classifier.embed(texts, member="encoder-tiny")
    assert expected.shape == (5, 24)
    assert np.linalg.norm(expected, axis=1) == pytest.approx(1)
    for name in ("model", "export"):
        assert textlathe.load(tmp_path / name).embed(texts) == pytest.approx(expected, abs=1e-2)
    with pytest.raises(InputError, match="member='ngram' is not one of the encoders encoder-tiny"):
        classifier.embed(texts, member="ngram")


def test_transformer_is_preferred_to_a_static_table(
    create_static_table, encoder_directory, make_dataset
):
    scorers = {}
    for encoder in (create_static_table(), encoder_directory):
        classifier = fit_classifier(make_dataset(30), model="probe", encoder=encoder)
        scorers |= classifier.classifier_.members
    inputs = InputBatch(["refund"])
    assert embed_with_member(scorers, None, inputs).shape == (1, 32)
    assert embed_with_member(scorers, "probe-table", inputs).shape == (1, 16)


def test_model_without_an_encoder_cannot_embed(make_dataset):
    with pytest.raises(InputError, match="has no encoder: its members are ngram"):
        fit_classifier(make_dataset(30), model="ngram").embed(["refund"])


def test_embed_validates_and_keeps_its_rows(encoder_directory):
    assert textlathe.embed([], encoder_directory).shape == (0, 32)
    vectors = textlathe.embed(np.array(["", "refund"]), encoder_directory, normalize=True)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1])
    with pytest.raises(InputError, match="single string"):
        textlathe.embed("refund", encoder_directory)
    with pytest.raises(InputError, match="not pairs"):
        textlathe.embed([("refund", "invoice")], encoder_directory)


@pytest.mark.parametrize(("max_tokens", "expected"), [(None, 9), (20, 20), (512, 40)])
def test_user_can_exceed_the_maximum_length_and_a_recipe_replays_it(
    create_sentence_transformer, make_dataset, tmp_path, max_tokens, expected
):
    directory = create_sentence_transformer(max_length=9)
    settings = {"probe.max_tokens": max_tokens} if max_tokens else {}
    classifier = fit_classifier(
        make_dataset(30), model="probe", encoder=directory, settings=settings
    )
    classifier.save(tmp_path / "model")
    replayed = fit_classifier(make_dataset(30), recipe=tmp_path / "model/recipe.toml")
    for model in (classifier, replayed):
        assert model.classifier_.members["probe-tiny"].tokenizer.max_tokens == expected
