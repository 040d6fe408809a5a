"""Out-of-scope scores of new in-scope texts are uniform, although the final model is larger."""

import numpy as np

from textlathe import TextClassifier


def make_rows(row_count, seed):
    """Return texts of five topics whose long-tailed vocabularies grow with the training data."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(5, size=row_count)
    word_ids = rng.zipf(1.2, size=(row_count, 8)) % 5000
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabularies = np.random.default_rng(0).choice(letters, size=(5, 5000, 6))
    texts = [
        " ".join(map("".join, vocabularies[label, ids]))
        for label, ids in zip(labels, word_ids, strict=True)
    ]
    return texts, labels


def measure_mean_score():
    settings = {"group_near_duplicates": False}
    classifier = TextClassifier(model="ngram", settings=settings, verbose=False)
    classifier.fit(*make_rows(1500, seed=1))
    return classifier.out_of_scope_score(make_rows(3000, seed=2)[0]).mean()


def test_extrapolation_centers_the_scores_of_new_texts(monkeypatch):
    corrected_error = abs(measure_mean_score() - 0.5)
    monkeypatch.setattr("textlathe.classify.extrapolation._MAX_DOUBLING_COUNT", 0)
    uncorrected_error = abs(measure_mean_score() - 0.5)
    assert corrected_error < uncorrected_error / 2
