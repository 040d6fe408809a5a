import random
import string

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from textlathe import TextClassifier, load
from textlathe.errors import InputError
from textlathe.runtime.csr_matrix import CsrMatrix


def create_keyword_rows(class_count, rows_per_class, seed):
    """Return texts with two of their class's three private keywords among shared filler words."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(3100)]
    filler_words = words[-100:]
    rng.seed(seed)
    texts, labels = [], []
    for label in range(class_count):
        for _ in range(rows_per_class):
            row = rng.sample(words[3 * label : 3 * label + 3], 2)
            row += rng.choices(filler_words, k=6)
            rng.shuffle(row)
            texts.append(" ".join(row))
            labels.append(label)
    return texts, labels


def fit_ngram(texts, labels, **settings):
    return TextClassifier(model="ngram", settings=settings, verbose=False).fit(texts, labels)


def get_weight(classifier):
    return classifier.classifier_.members["ngram"].weight


@pytest.fixture(scope="module")
def classifier():
    return fit_ngram(*create_keyword_rows(1000, 4, seed=1))


def test_thousand_classes_are_learned_from_four_rows_each(classifier):
    assert classifier.score(*create_keyword_rows(1000, 1, seed=2)) >= 0.99


def test_sparse_model_gives_the_same_probabilities_after_loading(classifier, tmp_path):
    texts = [*create_keyword_rows(50, 1, seed=2)[0], "", "unseen words"]
    classifier.save(tmp_path / "model")
    probabilities = load(tmp_path / "model").predict_proba(texts)
    np.testing.assert_array_equal(probabilities, classifier.predict_proba(texts))
    assert probabilities[-2:].max() < 0.5  # no class is likely without a keyword


def test_out_of_range_weight_index_is_rejected(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    path = tmp_path / "model/members/ngram/weights.safetensors"
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    arrays["weight_indices"][0] = 10**9
    save_file(arrays, path)
    with pytest.raises(InputError, match="corrupt"):
        load(tmp_path / "model")


def test_weight_count_is_capped(monkeypatch):
    monkeypatch.setattr("textlathe.classify.members.sparse_linear._MAX_WEIGHT_COUNT", 50_000)
    classifier = fit_ngram(*create_keyword_rows(300, 4, seed=1))
    assert len(get_weight(classifier).data) <= 50_000
    assert classifier.score(*create_keyword_rows(300, 1, seed=2)) >= 0.95


def test_pairs_without_character_ngrams_and_a_class_of_empty_texts():
    texts, labels = create_keyword_rows(300, 4, seed=1)
    pairs = [(f"question {row}", text) for row, text in enumerate(texts)] + [("", "")] * 4
    classifier = fit_ngram(pairs, labels + [300] * 4, **{"ngram.character_span": 0})
    test_texts, test_labels = create_keyword_rows(300, 1, seed=2)
    assert classifier.score([("question", text) for text in test_texts], test_labels) >= 0.95


def test_many_labels_per_text_are_learned():
    def create_multi_label_rows(rows_per_class, seed):
        texts, labels = create_keyword_rows(300, rows_per_class, seed)
        partners = random.Random(seed).sample(range(len(texts)), len(texts))
        return (
            [f"{text} {texts[row]}" for text, row in zip(texts, partners, strict=True)],
            [[f"c{label}", f"c{labels[row]}"] for label, row in zip(labels, partners, strict=True)],
        )

    classifier = fit_ngram(*create_multi_label_rows(4, seed=1))
    assert isinstance(get_weight(classifier), CsrMatrix)
    assert classifier.evaluate(*create_multi_label_rows(1, seed=2))["micro_f1"] >= 0.95


def test_few_classes_keep_dense_weights(make_dataset):
    assert isinstance(get_weight(fit_ngram(*make_dataset(60))), np.ndarray)


@pytest.mark.filterwarnings("error::UserWarning")
def test_probe_with_many_classes_fits_in_closed_form(make_dataset, encoder_directory, monkeypatch):
    monkeypatch.setattr("textlathe.classify.members.probe_head._MIN_LDA_CLASS_COUNT", 4)
    monkeypatch.delattr("textlathe.classify.members.probe_head.fit_logistic_regression")
    texts, labels = make_dataset(240)
    classifier = TextClassifier(model="probe", encoder=encoder_directory, verbose=False)
    classifier.fit([*texts, "help"], [*labels, "single row"])
    assert classifier.score(*make_dataset(60, seed=1)) >= 0.8
