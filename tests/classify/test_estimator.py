"""TextClassifier: its scikit-learn interface, its inputs, and whole runs with each member."""

import pickle
import shutil
from itertools import count

import numpy as np
import pandas
import polars
import pytest
import tomli_w
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from textlathe import InputError, TextClassifier, export_model, load


def make_classifier(model="ngram", **options):
    return TextClassifier(model=model, verbose=False, **options)


@pytest.mark.parametrize("container", [list, np.array, pandas.Series, polars.Series])
def test_pipeline_can_be_cross_validated(make_dataset, container):
    texts, labels = make_dataset(60)
    pipeline = make_pipeline(FunctionTransformer(), make_classifier())
    roc_auc = cross_val_score(
        pipeline, container(texts), container(labels), cv=2, scoring="roc_auc_ovr"
    )
    assert roc_auc.min() > 0.95


def test_clone_copies_the_parameters_and_not_the_fit(make_dataset):
    classifier = make_classifier(time="1m", settings={"ngram.svm_c": 1}).fit(*make_dataset(30))
    assert clone(classifier).get_params() == classifier.get_params()
    with pytest.raises(NotFittedError):
        clone(classifier).predict(["parcel"])


def test_loaded_model_works_in_meta_estimators(make_dataset, tmp_path):
    texts, labels = make_dataset(90)
    is_positive = [label == labels[0] for label in labels]
    make_classifier().fit(texts[:45], is_positive[:45]).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert is_classifier(loaded)
    assert loaded.score(texts[45:], is_positive[45:]) > 0.9

    calibrated = CalibratedClassifierCV(FrozenEstimator(loaded)).fit(texts[45:], is_positive[45:])
    assert calibrated.score(texts, is_positive) > 0.9
    assert FixedThresholdClassifier(FrozenEstimator(loaded), threshold=0).predict(texts).all()


def test_clone_of_loaded_model_trains_the_saved_recipe(make_dataset, tmp_path):
    texts, labels = make_dataset(60)
    original = make_classifier(settings={"ngram.svm_c": 0.01}, seed=3).fit(texts, labels)
    original.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.results_ == original.results_
    retrained = clone(loaded).fit(texts, labels)
    np.testing.assert_array_equal(retrained.predict_proba(texts), original.predict_proba(texts))


def test_notebook_shows_the_summary_once_fitted(make_dataset, tmp_path):
    classifier = make_classifier()
    assert "TextClassifier" in classifier._repr_mimebundle_()["text/html"]
    classifier.fit(*make_dataset(60)).save(tmp_path / "model")
    accuracy = classifier.results_["evaluations"]["held_out"]["accuracy"]
    for estimator in (classifier, load(tmp_path / "model")):
        assert f"{accuracy:.1%}" in estimator._repr_mimebundle_()["text/html"]
    export_model(tmp_path / "model", tmp_path / "export", verbose=False)
    assert "TextClassifier" in load(tmp_path / "export")._repr_html_()


@pytest.mark.parametrize("label_cycle", [(10, 2, 0), ("01", "1", "1.0"), (True, False, False)])
def test_saved_model_preserves_label_types(make_dataset, tmp_path, label_cycle):
    texts, _ = make_dataset(60)
    labels = list(label_cycle) * 20
    make_classifier().fit(texts, labels).save(tmp_path / "model")
    predictions = load(tmp_path / "model").predict(texts).tolist()
    assert predictions == labels
    assert type(predictions[0]) is type(labels[0])


@pytest.mark.parametrize("member_kind", ["ngram", "probe", "encoder"])
@pytest.mark.parametrize("has_pairs", [False, True])
def test_member_learns_and_round_trips_through_save_and_pickle(
    make_dataset, encoder_directory, tmp_path, member_kind, has_pairs
):
    texts, labels = make_dataset(240)
    test_texts, test_labels = make_dataset(30, seed=1)
    if has_pairs:
        texts = [(f"help {index % 40}", text) for index, text in enumerate(texts)]
        test_texts = [(f"help {index % 40}", text) for index, text in enumerate(test_texts)]
    encoder_copy = shutil.copytree(encoder_directory, tmp_path / "encoder")
    classifier = make_classifier(member_kind)
    if member_kind != "ngram":
        classifier.encoder = encoder_copy
    if member_kind == "encoder":
        classifier.settings = {
            "encoder.training.learning_rate": 3e-3,
            "encoder.tune_embeddings": True,
        }
    assert classifier.fit(texts, labels).score(test_texts, test_labels) > 0.85

    classifier.save(tmp_path / "model")
    shutil.rmtree(encoder_copy)  # a saved model must not depend on it
    expected = classifier.predict_proba(test_texts)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    for restored in (load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_array_equal(restored.predict_proba(test_texts), expected)
    suffixes = {path.suffix for path in (tmp_path / "model").rglob("*") if path.is_file()}
    assert suffixes == {".json", ".safetensors", ".toml", ".html"}


@pytest.mark.parametrize("architecture", ["roberta", "distilbert", "mpnet", "electra", "albert"])
def test_encoder_truncates_texts_beyond_its_limit(
    make_dataset, create_encoder, tmp_path, architecture
):
    texts, labels = make_dataset(45)
    texts[0] *= 50
    encoder = create_encoder(tmp_path / "encoder", architecture)
    classifier = make_classifier(["probe", "encoder"], encoder=encoder).fit(texts, labels)
    assert [member["truncated"] for member in classifier.results_["members"]] == [1 / 45] * 2
    classifier.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_proba(texts), classifier.predict_proba(texts)
    )


def test_data_frames_and_degenerate_texts_are_accepted(make_dataset, encoder_directory):
    texts, labels = make_dataset(60)
    frame = pandas.DataFrame({"subject": ["hello"] * 60, "body": texts, "id": range(60)})
    classifier = make_classifier(None, encoder=encoder_directory, text=["subject", "body"])
    classifier.fit(frame, [None, *labels[1:]])
    assert classifier.results_["data"]["unlabelled"] == 1
    reordered_frame = polars.from_pandas(frame[["body", "subject"]])
    assert classifier.evaluate(reordered_frame, labels)["accuracy"] == 1
    assert np.isfinite(classifier.predict_proba(["", None, "\ud83d", "\0", "x" * 10**6])).all()
    assert classifier.predict_proba([]).shape == (0, 3)
    with pytest.raises(InputError, match="single string"):
        classifier.predict("parcel")
    with pytest.raises(InputError, match="every text is empty"):
        make_classifier().fit([" "] * 60, labels)


def test_five_rows_with_a_singleton_class_can_be_fitted(encoder_directory):
    texts = ["refund invoice", "invoice price", "parcel courier", "parcel address", "crash login"]
    labels = ["billing", "billing", "shipping", "shipping", "technical"]
    assert make_classifier().fit(texts, labels).predict(texts).tolist() == labels
    ensemble = make_classifier(["ngram", "probe", "encoder"], encoder=encoder_directory)
    assert ensemble.fit(texts, labels).predict_proba(texts).shape == (5, 3)


def test_held_out_accuracy_on_random_labels_is_at_chance(make_dataset, encoder_directory):
    """Each row occurs three times, so any leakage into the held-out rows raises the accuracy."""
    texts = [f"{text} ticket{index}x" for index, text in enumerate(make_dataset(200)[0])]
    labels = np.random.default_rng(0).integers(2, size=200).tolist()
    classifier = make_classifier(["ngram", "probe"], encoder=encoder_directory)
    evaluation = classifier.fit(texts * 3, labels * 3).results_["evaluations"]["held_out"]
    assert evaluation["rows"] == 600
    assert evaluation["accuracy"] < 0.62


def test_recipe_replays_a_run_that_stopped_at_its_deadline(
    make_dataset, encoder_directory, tmp_path, monkeypatch
):
    fake_seconds = count()  # each reading of the clock takes one second
    for module in ("runtime.time_budget", "training.optim.schedule"):
        monkeypatch.setattr(f"textlathe.{module}.monotonic", lambda: next(fake_seconds))
    texts, labels = make_dataset(600)
    timed = make_classifier("encoder", encoder=encoder_directory, time=100).fit(texts, labels)
    assert 90 < timed.results_["seconds"] <= 110
    timed.save(tmp_path / "model")
    recipe_path = tmp_path / "model/recipe.toml"
    assert "revisions = []" not in recipe_path.read_text()
    replayed = make_classifier(None, recipe=recipe_path).fit(texts, labels)
    np.testing.assert_array_equal(replayed.predict_proba(texts), timed.predict_proba(texts))


@pytest.mark.parametrize(("min_gain", "is_pruned"), [(0, False), (0.005, True)])
def test_large_encoder_is_pruned_below_min_gain(
    min_gain, is_pruned, make_dataset, encoder_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "textlathe.classify.planning.context.PlanningContext.is_much_larger",
        lambda self, size, other: size.layer_count > other.layer_count,
    )
    monkeypatch.setattr("textlathe.classify.ensemble.find_redundant_member", lambda *_, **__: None)
    recipe = {
        "large_gain": min_gain,
        "members": [
            {"kind": "ngram"},
            {"kind": "probe", "encoder": encoder_directory, "layers": 1},
            {"kind": "probe", "encoder": encoder_directory, "layers": 2},
        ],
    }
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(tomli_w.dumps(recipe), encoding="utf-8")
    results = make_classifier(None, recipe=recipe_path).fit(*make_dataset(900)).results_
    assert [member["kept"] for member in results["members"]] == [True, True, not is_pruned]
    assert ("large_gain=0" in str(results["notes"])) == is_pruned


def test_each_text_is_embedded_once_across_runs(make_dataset, encoder_directory, monkeypatch):
    from textlathe.graphs.onnx_network import OnnxNetwork

    original_run = OnnxNetwork.run
    batch_sizes = []

    def count_and_run(self, batch):
        batch_sizes.append(len(batch))
        return original_run(self, batch)

    monkeypatch.setattr(OnnxNetwork, "run", count_and_run)
    texts, labels = make_dataset(60)
    first = make_classifier("probe", encoder=encoder_directory).fit(texts, labels)
    second = clone(first).fit(texts, labels)
    clone(first).fit([*texts, "parcel"], [*labels, "shipping"])
    assert batch_sizes == [len(set(texts)), 1]
    np.testing.assert_array_equal(first.predict_proba(texts), second.predict_proba(texts))


def test_saving_explains_the_examples_outside_the_model_directory(make_dataset, tmp_path):
    make_classifier("ngram").fit(*make_dataset(60)).save(tmp_path / "model")
    assert "Because of" in (tmp_path / "model.examples.html").read_text(encoding="utf-8")
    assert "explain" not in (tmp_path / "model" / "metrics.json").read_text(encoding="utf-8")


def test_planned_encoder_that_fails_to_download_is_skipped(make_dataset, monkeypatch):
    monkeypatch.setattr("textlathe.runtime.hub.is_hub_reachable", lambda: True)
    results = make_classifier(None).fit(*make_dataset(30)).results_
    assert [member["kind"] for member in results["members"]] == ["ngram"]
    assert "goes on without it" in results["notes"][0]


def test_frame_columns_equal_the_arguments_of_fit(make_dataset):
    texts, labels = make_dataset(120)
    groups = np.arange(120) // 3
    dates = np.datetime64("2026-01-01", "ns") + groups * np.timedelta64(1, "D")
    weights = np.arange(120) % 4
    frame = pandas.DataFrame({"text": texts, "user": groups, "day": dates, "weight": weights})
    from_arguments = TextClassifier(model="ngram", verbose=False)
    from_arguments.fit(texts, labels, groups=groups, dates=dates, sample_weight=weights)
    from_columns = TextClassifier(
        model="ngram", group_column="user", date_column="day", weight_column="weight", verbose=False
    ).fit(frame, labels)
    assert from_columns.results_["data"]["rows"] == 90
    assert (from_columns.predict_proba(texts) == from_arguments.predict_proba(texts)).all()


def test_corrections_replace_labels_and_label_errors_index_the_original_rows(make_dataset):
    texts, labels = make_dataset(150)
    expected_label = labels[10]
    labels[10], labels[20] = labels[11], labels[21]
    classifier = TextClassifier(model="ngram", verbose=False).fit(
        texts,
        labels,
        sample_weight=[0] * 5 + [1] * 145,
        corrections=([texts[10].upper()], [expected_label]),
    )
    assert classifier.predict([texts[10]]) == [expected_label]
    assert [error["row"] for error in classifier.label_errors(texts, labels)] == [20]
