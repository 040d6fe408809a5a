"""Training a window model through the public interface."""

import json

import pytest

from textlathe import InputError, LanguageModel, load

SMALL_SETTINGS = {"model.width": 16, "model.feed_forward": 32, "training.step_rows": 64}


@pytest.mark.parametrize(
    "overrides",
    [{}, {"softmax_samples": 40, "training.sparse_updates": True}],
    ids=["full_softmax", "sampled_softmax"],
)
def test_window_model_trains_loads_and_generates(make_corpus, tmp_path, overrides):
    settings = SMALL_SETTINGS | overrides | {"training.steps": 300, "training.learning_rate": 0.02}
    validation_corpus = make_corpus(50, seed=1)
    model = LanguageModel(recipe="window-residual", settings=settings, verbose=False)
    model.fit(make_corpus(400), validation_corpus).save(tmp_path / "model")
    validation_metrics = model.results_["evaluations"]["validation"]
    assert validation_metrics["perplexity"] < 1.6

    loaded = load(tmp_path / "model")
    assert loaded.evaluate(validation_corpus) == pytest.approx(validation_metrics, rel=0.02)
    prompts = ["Please help with billing: my refund is", "Please"]
    texts = loaded.generate(prompts, temperature=0, max_tokens=2)
    assert texts[0] == "Please help with billing: my refund is late.\n"
    assert texts[1] == loaded.generate(prompts[1], temperature=0, max_tokens=2)


def test_logs_contain_curves_nearest_tokens_recipe_and_snapshots(
    run_cli, make_corpus, write_csv, tmp_path
):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    corpus_path = write_csv("lines.csv", ["text"], make_corpus(200))
    model_directory = tmp_path / "model"
    settings = SMALL_SETTINGS | {
        "training.steps": 100,
        "watch.words_every": 50,
        "watch.snapshot_every": 60,
        "data.document_tokens": 6,
        "data.most_documents": 160,
    }
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    result = run_cli(
        "lm", "train", corpus_path, "--recipe", "window-mean", *flags, "--out", model_directory
    )
    metrics = json.loads((model_directory / "metrics.json").read_text(encoding="utf-8"))
    assert metrics["data"]["tokens"] == 1064
    assert metrics["evaluations"]["held_out"]["tokens"] == 56
    assert "truncated at 6 tokens" in result.err

    (log_directory,) = (model_directory / "logs").iterdir()
    tags = EventAccumulator(str(log_directory)).Reload().Tags()
    assert {"train/loss", "train/mean_loss", "held_out/perplexity"} <= set(tags["scalars"])
    assert tags["tensors"] == ["recipe/text_summary", "nearest_tokens/text_summary"]
    assert load(log_directory / "step-60").generate("Please").startswith("Please")

    commands_that_need_a_gpt = [
        ["export", model_directory],
        ["lm", "train", corpus_path, "--from", model_directory],
    ]
    for command in commands_that_need_a_gpt:
        assert "fixed-window" in run_cli(*command, "--out", tmp_path / "output").err


def test_single_long_document_is_split_for_validation_without_truncation(make_corpus):
    settings = SMALL_SETTINGS | {"training.steps": 1}
    model = LanguageModel(recipe="window-mean", settings=settings, verbose=False)
    results = model.fit(["".join(make_corpus(1000))]).results_
    assert results["data"]["tokens"] > 10 * results["evaluations"]["held_out"]["tokens"] > 2500


@pytest.mark.parametrize(
    ("recipe", "settings", "expected_message"),
    [
        ("window-deep", {"model.depth": 0}, "Setting model.depth"),
        ("window-deep", {"model.heads": 2}, "no setting model.heads"),
        ("window-deep", {"model.dept": 2}, "mean model.depth"),
        ("window-deep", {"model.kind": "wide"}, "Choose from mean"),
        ("window-deep", {"data.protocol": "stream"}, "data.protocol"),
        (None, {"model.kind": "mlp"}, "--recipe window-mlp"),
    ],
)
def test_invalid_setting_is_named_in_error(make_corpus, recipe, settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        LanguageModel(recipe=recipe, settings=settings, verbose=False).fit(make_corpus(100))
