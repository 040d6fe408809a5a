import json
from pathlib import Path

import numpy as np
import pytest

from textlathe import TextClassifier, load
from textlathe.data.inputs import InputBatch
from textlathe.training.checkpoint import Checkpointer


def fit_classifier(encoder, texts, labels, model="gpt", **gpt_settings):
    settings = {f"gpt.{key}": value for key, value in gpt_settings.items()}
    classifier = TextClassifier(model=model, encoder=encoder, settings=settings, verbose=False)
    return classifier.fit(texts, labels)


def get_first_validation(classifier):
    return classifier.results_["members"][0]["curve"]["held_out"][0]


def test_classifier_is_invariant_to_padding_and_still_generates(
    run_cli, language_model_directory, make_dataset, tmp_path, force_float32
):
    fit_classifier(language_model_directory, *make_dataset(300)).save(tmp_path / "model")
    classifier = load(tmp_path / "model")
    texts, labels = make_dataset(30, seed=1)
    assert classifier.evaluate(texts, labels)["accuracy"] > 0.9
    unbatched = np.concatenate([classifier.predict_proba([text]) for text in texts])
    assert classifier.predict_proba(texts) == pytest.approx(unbatched, abs=1e-4)
    generated = run_cli("lm", "generate", tmp_path / "model", "my refund", "--seed", 0).out
    assert generated.startswith("my refund")
    assert len(generated.split()) > 2
    assert "[" not in generated


def test_gpt_member_joins_an_ensemble(language_model_directory, encoder_directory, make_dataset):
    classifier = fit_classifier(
        [language_model_directory, encoder_directory],
        *make_dataset(90),
        model=["ngram", "probe", "gpt"],
    )
    names = [member["name"] for member in classifier.results_["members"]]
    assert names == ["ngram", "probe-tiny", f"gpt-{Path(language_model_directory).name}"]


@pytest.mark.parametrize("architecture", ["openai-gpt", "llama"])
def test_hub_decoder_gains_the_missing_special_tokens(
    create_decoder, make_dataset, tmp_path, architecture
):
    texts, labels = make_dataset(60)
    trained = fit_classifier(create_decoder(tmp_path / "hub", architecture), texts, labels)
    trained.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict_proba(texts) == pytest.approx(trained.predict_proba(texts), abs=1e-3)
    tokenizer = loaded.classifier_.members["gpt-hub"].tokenizer
    token_ids = tokenizer(InputBatch(["a [CLF]"], ["b"])).get_row(0).tolist()
    decoded = tokenizer.backend.decode(token_ids, skip_special_tokens=False)
    assert decoded == "[BOS]a [CLF][SEP]b[CLF]"
    assert token_ids.count(token_ids[-1]) == 1  # the literal "[CLF]" is ordinary text


def test_zero_language_weight_skips_the_next_token_loss(
    language_model_directory, make_dataset, monkeypatch
):
    texts, labels = make_dataset(60)
    settings = {"training.epochs": 1, "training.learning_rate": 1e-12}
    with_lm_loss = get_first_validation(
        fit_classifier(language_model_directory, texts, labels, **settings)
    )
    monkeypatch.setattr("textlathe.nn.decoders.classifier.compute_next_token_loss", None)
    without_lm_loss = get_first_validation(
        fit_classifier(language_model_directory, texts, labels, language_weight=0, **settings)
    )
    lm_loss = 0.5 * np.log(with_lm_loss["perplexity"])
    assert with_lm_loss["loss"] == pytest.approx(without_lm_loss["loss"] + lm_loss, abs=1e-3)


def test_pair_recipe_truncates_only_pairs_that_exceed_the_context(
    run_cli, language_model_directory, make_dataset, write_csv, tmp_path
):
    texts, labels = make_dataset(200)
    path = write_csv("pairs.csv", ["premise", "hypothesis", "label"], texts, texts[::-1], labels)
    model_directory = tmp_path / "model"
    options = ["--recipe", "gpt1-snli", "--encoder", language_model_directory]
    options += ["--set", "gpt.share=0.25", "--out", model_directory, "--json"]
    result = run_cli("train", path, *options)
    assert "[SEP]" in result.err
    (member,) = json.loads(result.out)["members"]
    assert member["rows"] == 40
    first_validation = member["curve"]["held_out"][0]
    assert {"loss", "perplexity", "macro_f1", "weighted_f1"} <= first_validation.keys()
    assert "Class head" in (model_directory / "report.html").read_text(encoding="utf-8")

    # The context has 32 tokens. The first premise takes more than half of them, and fits.
    premises = [" my" * 24, " my" * 40]
    input_path = write_csv("new.csv", ["premise", "hypothesis"], premises, [" my"] * 2)
    lines = run_cli("predict", model_directory, input_path, "--truncated").out.splitlines()
    assert [line.rpartition(",")[2] for line in lines] == ["truncated", "False", "True"]


def test_resumed_fine_tuning_gives_the_same_weights(
    run_cli, language_model_directory, make_dataset, write_csv, tmp_path, monkeypatch
):
    path = write_csv("tickets.csv", ["text", "label"], *make_dataset(200))
    command = ["train", path, "--recipe", "gpt1-sst2", "--encoder", language_model_directory]
    command += ["--set", "gpt.training.checkpoint_seconds=0", "--out"]
    run_cli(*command, tmp_path / "uninterrupted")
    save_checkpoint = Checkpointer.save

    def save_and_interrupt(self, state):
        save_checkpoint(self, state)
        if state["step"] == 4:
            raise KeyboardInterrupt

    def read_weights(directory):
        (weights_path,) = directory.glob("members/gpt-*/model.safetensors")
        return weights_path.read_bytes()

    monkeypatch.setattr(Checkpointer, "save", save_and_interrupt)
    assert run_cli(*command, tmp_path / "resumed").code != 0
    assert run_cli(*command, tmp_path / "resumed", "--resume").code == 0
    assert read_weights(tmp_path / "resumed") == read_weights(tmp_path / "uninterrupted")
