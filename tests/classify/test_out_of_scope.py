"""Out-of-scope detection in trained classifiers of every kind."""

import random
import string
from dataclasses import replace

import numpy as np
import pytest

from textlathe import TextClassifier, export_model
from textlathe.classify import out_of_scope_vocabulary, training
from textlathe.data.inputs import InputBatch
from textlathe.inference.cascade import CascadeStage
from textlathe.inference.loading import load_classifier
from textlathe.inference.stacker import LinearStacker

FEATURELESS_TEXTS = ["", " \t\n", "???", "\0\ud800", "xqzv kjwp?", "Привет, мир", "你好世界"]
OFF_TOPIC_TEXTS = [
    "the film is a triumph of tender storytelling",
    "today the weather is sunny with light winds",
    "this recipe needs butter, flour and three eggs",
]
KEEP_ALL_MEMBERS = {"stack.kind": "network"}


def fit_classifier(texts, labels, model="ngram", **parameters):
    return TextClassifier(model=model, verbose=False, **parameters).fit(texts, labels).classifier_


def find_flagged(classifier, *text_fields):
    return classifier.compute_predictions(InputBatch(*text_fields)).is_out_of_scope


@pytest.fixture(scope="module")
def ngram_classifier(make_dataset):
    return fit_classifier(*make_dataset(600))


@pytest.fixture(scope="module")
def ensemble_classifier(make_dataset, encoder_directory):
    return fit_classifier(
        *make_dataset(300),
        model=["ngram", "probe"],
        encoder=str(encoder_directory),
        settings=KEEP_ALL_MEMBERS,
    )


@pytest.fixture(scope="module")
def mixed_inputs(make_dataset):
    return InputBatch(make_dataset(100, seed=1)[0] + OFF_TOPIC_TEXTS + ["", "xqzv kjwp?"])


def test_featureless_texts_score_one(ngram_classifier):
    predictions = ngram_classifier.compute_predictions(InputBatch(FEATURELESS_TEXTS))
    assert predictions.out_of_scope_scores.tolist() == [1] * len(FEATURELESS_TEXTS)
    assert ngram_classifier.find_unsure(predictions, 0.5).all()


def test_random_letters_are_flagged(ngram_classifier):
    rng = random.Random(0)
    texts = ["".join(rng.choices(string.ascii_lowercase + "    ", k=40)) for _ in range(200)]
    assert find_flagged(ngram_classifier, texts).all()


def test_off_topic_texts_are_flagged_with_distinct_scores(ngram_classifier):
    predictions = ngram_classifier.compute_predictions(InputBatch(OFF_TOPIC_TEXTS))
    assert predictions.is_out_of_scope.all()
    assert len(set(predictions.out_of_scope_scores)) == len(OFF_TOPIC_TEXTS)
    assert predictions.out_of_scope_scores.max() < 1


def test_new_in_scope_texts_are_rarely_flagged(ngram_classifier, make_dataset):
    predictions = ngram_classifier.compute_predictions(InputBatch(make_dataset(2500, seed=1)[0]))
    assert 0.4 < predictions.out_of_scope_scores.mean() < 0.55
    assert predictions.is_out_of_scope.mean() < 0.04


def test_one_new_word_does_not_flag_a_templated_text(ngram_classifier):
    assert not find_flagged(ngram_classifier, ["my Invoice and refund please"]).any()


def test_empty_batch_has_empty_scores(ngram_classifier):
    predictions = ngram_classifier.compute_predictions(InputBatch([]))
    assert predictions.probabilities.shape == (0, 3)
    assert predictions.out_of_scope_scores.shape == predictions.is_out_of_scope.shape == (0,)


def test_score_does_not_depend_on_the_batch(ngram_classifier, mixed_inputs):
    expected = ngram_classifier.compute_predictions(mixed_inputs).out_of_scope_scores
    scores = [
        ngram_classifier.compute_predictions(row).out_of_scope_scores[0]
        for row in mixed_inputs.iterate_chunks(1)
    ]
    assert scores == pytest.approx(expected, abs=1e-4)


def test_model_without_a_detector_flags_blank_texts(ngram_classifier):
    classifier = replace(ngram_classifier, out_of_scope_detector=None)
    predictions = classifier.compute_predictions(InputBatch(["", " ?! ", "my parcel", "👍"]))
    assert predictions.out_of_scope_scores is None
    assert predictions.is_out_of_scope.tolist() == [True, True, False, False]


def test_quoted_coverage_excludes_flagged_rows(ngram_classifier):
    in_scope_fraction = 1 - ngram_classifier.out_of_fold.is_out_of_scope.mean()
    assert 0.95 < in_scope_fraction < 1
    assert ngram_classifier.risk_coverage[-1].answered == pytest.approx(in_scope_fraction)


def test_evaluation_counts_flagged_rows_as_unanswered(make_dataset):
    estimator = TextClassifier(model="ngram", verbose=False).fit(*make_dataset(300))
    texts, labels = make_dataset(30, seed=1)
    texts += [f"refund invoice {text}" for text in OFF_TOPIC_TEXTS]
    labels += ["billing"] * len(OFF_TOPIC_TEXTS)
    is_unsure = estimator.unsure(texts, 0.9)
    (coverage,) = estimator.evaluate(texts, labels, min_accuracy=0.9)["abstention"]
    assert is_unsure[30:].all()
    assert coverage["answered"] == pytest.approx(1 - is_unsure.mean())


def test_rare_class_is_not_flagged_for_being_rare(make_dataset):
    texts, labels = make_dataset(1800)
    kept_rows = [row for row, label in enumerate(labels) if label != "billing" or row < 90]
    classifier = fit_classifier(
        [texts[row] for row in kept_rows], [labels[row] == "billing" for row in kept_rows]
    )
    billing_texts = make_dataset(600, seed=1)[0][::3]
    assert find_flagged(classifier, billing_texts).mean() < 0.3


def test_multi_label_model_flags_off_topic_texts(make_dataset):
    texts, labels = make_dataset(300)
    label_lists = [
        [label, "polite"] if "please" in text else [label]
        for text, label in zip(texts, labels, strict=True)
    ]
    classifier = fit_classifier(texts, label_lists)
    assert find_flagged(classifier, OFF_TOPIC_TEXTS + FEATURELESS_TEXTS).all()
    assert find_flagged(classifier, make_dataset(300, seed=1)[0]).mean() < 0.06


@pytest.mark.parametrize("is_second_text_optional", [False, True])
def test_blank_text_of_a_pair_is_flagged_unless_optional(make_dataset, is_second_text_optional):
    first_texts, labels = make_dataset(300)
    second_texts = make_dataset(300, seed=1)[0]
    if is_second_text_optional:
        second_texts[::2] = [""] * 150
    classifier = fit_classifier(list(zip(first_texts, second_texts, strict=True)), labels)
    new_texts = make_dataset(100, seed=2)[0]
    flagged_fraction = find_flagged(classifier, new_texts, [""] * 100).mean()
    assert flagged_fraction < 0.1 if is_second_text_optional else flagged_fraction == 1
    assert find_flagged(classifier, new_texts, make_dataset(100, seed=3)[0]).mean() < 0.1
    assert find_flagged(classifier, ["", *OFF_TOPIC_TEXTS], ["", *OFF_TOPIC_TEXTS]).all()


@pytest.mark.parametrize(
    "texts",
    [
        ["my parcel", "my refund", "late parcel", "late refund"],
        ["aaaa", "bbbb", "cccc", "dddd"],
        ["?", "!", "??", "!!"],
    ],
)
def test_four_rows_give_a_detector_that_can_be_saved(texts, tmp_path):
    fit_classifier(texts, ["a", "b", "a", "b"]).save(tmp_path / "model")
    classifier = load_classifier(tmp_path / "model", None)
    scores = classifier.compute_predictions(InputBatch(["", *texts])).out_of_scope_scores
    assert scores[0] == 1
    assert ((scores >= 0) & (scores <= 1)).all()


def test_vocabulary_of_large_data_is_fitted_on_a_sample(make_dataset, monkeypatch):
    monkeypatch.setattr(out_of_scope_vocabulary, "_MAX_VOCABULARY_CHARACTER_COUNT", 12_000)
    classifier = fit_classifier(*make_dataset(600))
    row_counts = classifier.out_of_scope_detector.vocabulary.class_row_counts
    assert row_counts.to_scipy().sum(axis=1).max() < 200
    assert find_flagged(classifier, OFF_TOPIC_TEXTS).all()
    assert find_flagged(classifier, make_dataset(300, seed=1)[0]).mean() < 0.06


def test_large_data_keeps_no_ngram_of_a_single_row(make_dataset):
    texts, labels = make_dataset(1100)
    texts[0] += " zygmunt"
    assert find_flagged(fit_classifier(texts, labels), ["zygmunt"]).all()


def test_fine_tuned_model_has_a_detector(make_dataset, encoder_directory):
    classifier = fit_classifier(
        *make_dataset(300),
        model="encoder",
        encoder=str(encoder_directory),
        settings={"encoder.training.steps": 40, "encoder.training.learning_rate": 0.003},
    )
    assert classifier.out_of_scope_detector.distance_members == ()
    assert find_flagged(classifier, [*OFF_TOPIC_TEXTS, "", "xqzv kjwp?"]).all()
    assert find_flagged(classifier, make_dataset(300, seed=1)[0]).mean() < 0.1


def test_predictions_take_one_pass_of_the_encoder(ensemble_classifier, mixed_inputs, monkeypatch):
    expected_probabilities = ensemble_classifier.compute_probabilities(mixed_inputs)
    (probe_name,) = ensemble_classifier.out_of_scope_detector.distance_members
    network = ensemble_classifier.members[probe_name].network
    run_network = network.run
    row_counts = []

    def count_rows(tokens):
        row_counts.append(len(tokens))
        return run_network(tokens)

    monkeypatch.setattr(network, "run", count_rows)
    predictions = ensemble_classifier.compute_predictions(mixed_inputs)
    assert row_counts == [len(mixed_inputs)]
    np.testing.assert_allclose(predictions.probabilities, expected_probabilities)


def test_cascade_changes_probabilities_but_not_scores(ensemble_classifier, mixed_inputs):
    stacker = LinearStacker(np.ones(1, np.float32), np.zeros(3, np.float32))
    classifier = replace(ensemble_classifier, cascade=(CascadeStage(("ngram",), stacker, 8.0),))
    assert set(classifier.run_cascade(mixed_inputs)[1]) == {0, 1}
    predictions = classifier.compute_predictions(mixed_inputs)
    expected = ensemble_classifier.compute_predictions(mixed_inputs)
    np.testing.assert_array_equal(predictions.out_of_scope_scores, expected.out_of_scope_scores)
    expected_probabilities = classifier.compute_probabilities(mixed_inputs)
    np.testing.assert_allclose(predictions.probabilities, expected_probabilities, atol=1e-3)


def test_saved_and_exported_models_give_the_same_scores(
    ensemble_classifier, mixed_inputs, tmp_path
):
    expected_scores = ensemble_classifier.compute_predictions(mixed_inputs).out_of_scope_scores
    ensemble_classifier.save(tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "export", verbose=False)
    for name, tolerance in [("model", 0.02), ("export", 0.1)]:
        predictions = load_classifier(tmp_path / name, "cpu").compute_predictions(mixed_inputs)
        assert predictions.out_of_scope_scores == pytest.approx(expected_scores, abs=tolerance)
        assert predictions.is_out_of_scope[100:].all()


def test_resumed_run_fits_the_same_detector(
    run_cli, encoder_directory, make_dataset, write_csv, mixed_inputs, tmp_path, monkeypatch
):
    path = write_csv("tickets.csv", ["text", "label"], *make_dataset(90))
    command = ["train", path, "--model", "probe", "--encoder", encoder_directory, "--out"]

    def interrupt_fit(ensemble, context):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(training, "fit_out_of_scope_detector", interrupt_fit)
        assert run_cli(*command, tmp_path / "resumed").code != 0
    assert not run_cli(*command, tmp_path / "resumed", "--resume").code
    assert not run_cli(*command, tmp_path / "direct").code
    resumed, direct = (
        load_classifier(tmp_path / name, "cpu").compute_predictions(mixed_inputs)
        for name in ("resumed", "direct")
    )
    np.testing.assert_array_equal(resumed.out_of_scope_scores, direct.out_of_scope_scores)
