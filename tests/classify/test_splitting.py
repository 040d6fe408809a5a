"""Runs on rows with near-duplicates, groups and dates."""

import random
import string

import numpy as np
import pytest

from textlathe import InputError, TextClassifier


def generate_templated_rows(template_count, copy_count, seed=0):
    """Return rows whose label follows only from their template, and not from any of its words."""
    template_rng = random.Random(0)
    slot_rng = random.Random(seed)

    def draw_words(rng, count):
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(count))

    texts = []
    labels = []
    for index in range(template_count):
        start = draw_words(template_rng, 5)
        end = draw_words(template_rng, 5)
        texts += [f"{start} {draw_words(slot_rng, 2)} {end}" for _ in range(copy_count)]
        labels += ["abc"[index % 3]] * copy_count
    return texts, labels


def fit(texts, labels, settings=None, **arguments):
    return TextClassifier(model="ngram", settings=settings).fit(texts, labels, **arguments)


def test_memorized_templates_do_not_count_as_accuracy():
    texts, labels = generate_templated_rows(60, 5)
    classifier = fit(texts, labels)
    results = classifier.results_
    held_out = results["evaluations"]["held_out"]
    lower, upper = held_out["accuracy_interval"]

    assert held_out["accuracy"] < 0.55
    assert upper - lower > 0.15  # 300 independent rows would give 0.11
    assert results["split"]["near_duplicate_rows"] == 300
    assert results["split"]["near_duplicate_groups"] == 60
    with pytest.raises(InputError, match="min_accuracy"):
        classifier.threshold(0.95)
    ungrouped = fit(texts, labels, {"group_near_duplicates": False})
    assert ungrouped.results_["evaluations"]["held_out"]["accuracy"] > 0.95


@pytest.mark.parametrize(("template_count", "copy_count"), [(3, 50), (7, 50), (100, 4)])
def test_final_model_recognizes_its_templates(template_count, copy_count):
    classifier = fit(*generate_templated_rows(template_count, copy_count))
    assert classifier.score(*generate_templated_rows(template_count, 5, seed=1)) == 1


def test_groups_keep_an_author_out_of_training():
    rng = random.Random(0)
    authors = ["".join(rng.choices(string.ascii_lowercase, k=8)) for _ in range(60)] * 5
    texts = ["".join(rng.choices(string.ascii_lowercase, k=4)) + f" {name}" for name in authors]
    labels = ["a", "b"] * 150
    assert fit(texts, labels).results_["evaluations"]["held_out"]["accuracy"] > 0.9
    results = fit(texts, labels, groups=authors).results_
    assert results["evaluations"]["held_out"]["accuracy"] < 0.7
    assert results["split"]["user_groups"] == 60


def test_dates_reveal_drift_and_the_final_model_learns_from_the_latest_rows(make_dataset):
    texts, labels = make_dataset(300)
    words = {"billing": "voucher", "shipping": "drone", "technical": "firmware"}
    texts[240:] = [f"{words[labels[row]]} {'x' * (row % 7)}{'y' * (row % 11)}" for row in range(60)]
    dates = np.datetime64("2026-01-01") + np.arange(300) * np.timedelta64(1, "D")
    classifier = fit(texts, labels, dates=dates)
    results = classifier.results_

    assert results["split"]["scheme"] == "latest"
    assert results["split"]["cutoff_date"] == str(dates[240])
    assert results["evaluations"]["held_out"]["rows"] == 60
    assert results["evaluations"]["held_out"]["accuracy"] < 0.7
    assert classifier.predict(list(words.values())).tolist() == list(words)


def test_validation_rows_in_training_groups_are_kept_with_a_warning():
    validation = generate_templated_rows(30, 2, seed=1)
    results = fit(*generate_templated_rows(30, 5), validation=validation).results_
    assert results["evaluations"]["validation"]["rows"] == 60
    assert results["split"]["leaked_validation_rows"] == 60
    assert any("60 validation rows of 60 with a near-dup" in note for note in results["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [1, 2] * 15}, "groups has 2 groups, but validation needs at least 5"),
        ({"dates": ["2026-01-01"] * 29 + [None]}, "dates has 1 distinct date"),
    ],
)
def test_too_few_groups_or_dates_are_rejected(make_dataset, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(*make_dataset(30), **arguments)
