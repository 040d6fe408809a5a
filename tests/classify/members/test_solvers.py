"""The solvers of `ngram` and `probe` agree with scikit-learn, and are reproducible."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from textlathe import TextClassifier
from textlathe.classify.members import dense_linear, probe_head
from textlathe.classify.members.logistic_regression import FeatureSpectrum, fit_logistic_regression
from textlathe.classify.members.svm import fit_svm
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask

CLASS_COUNT = 5


def create_sparse_rows(row_count=600):
    rng = np.random.default_rng(0)
    targets = rng.integers(CLASS_COUNT, size=row_count)
    class_frequencies = rng.random((CLASS_COUNT, 2000)) ** 20 / 5
    counts = rng.poisson(class_frequencies[targets]).astype(np.float32)
    return sparse.csr_array(normalize(counts)), targets


def create_dense_rows(row_count=400, feature_count=200):
    rng = np.random.default_rng(0)
    targets = rng.integers(CLASS_COUNT, size=row_count)
    means = rng.normal(scale=0.2, size=(CLASS_COUNT, feature_count))
    features = means[targets] + rng.normal(size=(row_count, feature_count))
    return normalize(features).astype(np.float32), targets


def fit_dense_rows(features, targets, task):
    spectrum = FeatureSpectrum.fit(features, seed=0)
    parameters = fit_logistic_regression(
        features, targets, None, strength=0.2, task=task, spectrum=spectrum
    )
    return task.compute_probabilities(features @ parameters[:-1] + parameters[-1])


@pytest.mark.parametrize("svm_c", [0.03, 0.3, 30])
def test_svm_has_the_decision_values_of_liblinear(svm_c):
    features, targets = create_sparse_rows()
    is_positive = np.eye(CLASS_COUNT, dtype=bool)[targets]
    weight, bias = fit_svm(
        features, is_positive, np.full(len(targets), svm_c), tolerance=0.1, seed=0
    )
    expected = LinearSVC(C=svm_c).fit(features, targets).decision_function(features)
    assert abs(features @ weight + bias - expected).mean() < 0.06


def test_svm_converges_on_repeated_rows_of_one_feature():
    feature_indices = np.arange(6000) % 40
    features = sparse.eye_array(40, dtype=np.float32, format="csr")[feature_indices]
    is_positive = np.eye(2, dtype=bool)[feature_indices % 2]
    weight, bias = fit_svm(features, is_positive, np.ones(6000), tolerance=0.2, seed=0)
    assert features @ weight + bias == pytest.approx(2.0 * is_positive - 1, abs=0.3)


def test_naive_bayes_has_the_weights_of_scikit_learn():
    features, targets = create_sparse_rows()
    row_weights = np.linspace(0.5, 2, len(targets))
    weight = dense_linear._fit_complement_naive_bayes(features, targets, row_weights, alpha=0.1)
    expected = ComplementNB(alpha=0.1).fit(features, targets, row_weights).feature_log_prob_
    assert pytest.approx(expected - expected.mean(axis=0), abs=1e-4) == weight.T


def test_logistic_regression_has_the_probabilities_of_scikit_learn():
    features, targets = create_dense_rows()
    probabilities = fit_dense_rows(features, targets, MulticlassTask(tuple(range(CLASS_COUNT))))
    expected = LogisticRegression(alpha=0.2).fit(features, targets).predict_proba(features)
    assert probabilities == pytest.approx(expected, abs=0.02)


def test_logistic_regression_fits_each_label_independently():
    features, targets = create_dense_rows()
    indicators = np.column_stack([targets < 2, targets == 1, targets < 0]).astype(np.int8)
    probabilities = fit_dense_rows(features, indicators, MultiLabelTask(("a", "b", "absent")))
    for index in range(2):
        model = LogisticRegression(alpha=0.2).fit(features, indicators[:, index])
        expected = model.predict_proba(features)[:, 1]
        assert probabilities[:, index] == pytest.approx(expected, abs=0.02)
    assert probabilities[:, 2].max() < 0.01


def test_logistic_regression_of_constant_features_predicts_the_class_frequencies():
    targets = np.array([0, 0, 0, 1] * 10)
    probabilities = fit_dense_rows(np.zeros((40, 8), np.float32), targets, MulticlassTask((0, 1)))
    assert probabilities[:, 0] == pytest.approx(0.75, abs=0.01)


def test_only_the_first_fold_and_the_final_fit_start_from_the_search(
    make_dataset, encoder_directory, monkeypatch
):
    warm_row_counts = []

    def record_fit(features, *arguments, initial_parameters=None, **options):
        if initial_parameters is not None:
            warm_row_counts.append(len(features))
        return fit_logistic_regression(
            features, *arguments, initial_parameters=initial_parameters, **options
        )

    monkeypatch.setattr(probe_head, "fit_logistic_regression", record_fit)
    monkeypatch.setattr(probe_head, "_REGULARIZATION_STRENGTHS", (0.5,))
    TextClassifier(model="probe", encoder=encoder_directory, verbose=False).fit(*make_dataset(200))
    assert len(warm_row_counts) == 2
    assert max(warm_row_counts) == 200


def test_predictions_do_not_depend_on_the_thread_count(
    make_dataset, encoder_directory, monkeypatch
):
    texts, labels = make_dataset(600)
    probabilities = []
    for thread_count in (1, 4):
        monkeypatch.setattr("textlathe.runtime.thread_pool.THREAD_COUNT", thread_count)
        classifier = TextClassifier(
            model=["ngram", "probe"], encoder=encoder_directory, verbose=False
        )
        probabilities.append(classifier.fit(texts, labels).predict_proba(texts))
    np.testing.assert_array_equal(*probabilities)
