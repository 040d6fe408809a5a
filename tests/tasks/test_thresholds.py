import numpy as np
import pytest

from textlathe import TextClassifier
from textlathe.tasks.multi_label import MultiLabelTask

ROW_COUNT = 2000


def fit_task(logits, targets):
    task = MultiLabelTask(("label",))
    return task.fit_thresholds(logits.astype(np.float32)[:, None], targets[:, None], "macro_f1")


def count_predictions(task, logits):
    return task.predict_targets(
        task.compute_probabilities(logits.astype(np.float32)[:, None])
    ).sum()


@pytest.mark.parametrize("positive_count", [3, 10, 60])
@pytest.mark.parametrize("logit_std", [0, 0.01, 0.5])
def test_unlearned_rare_label_is_rarely_predicted(positive_count, logit_std):
    rng = np.random.default_rng(0)
    targets = (np.arange(ROW_COUNT) < positive_count).astype(np.int8)
    mean_logit = np.log(positive_count / ROW_COUNT)
    logits = rng.normal(mean_logit, logit_std, ROW_COUNT)
    task = fit_task(logits, targets)
    assert count_predictions(task, logits) <= 2 * positive_count
    # A refit on all rows shifts the logits slightly.
    assert count_predictions(task, logits + 0.1) <= 5 * positive_count


def test_well_ranked_rare_label_keeps_its_recall():
    targets = (np.arange(ROW_COUNT) < 5).astype(np.int8)
    logits = np.where(targets, 1.0, -6.0)
    assert count_predictions(fit_task(logits, targets), logits) == 5


def test_frequent_label_keeps_half_of_its_best_f1():
    targets = (np.arange(ROW_COUNT) % 5 < 3).astype(np.int8)
    logits = np.where(targets, 0.5, 0.6)  # the best F1 is then 0.75, from predicting every row
    assert fit_task(logits, targets).thresholds == pytest.approx([0.375])


def test_classifier_does_not_predict_a_random_rare_label_for_most_texts(make_dataset):
    texts, topics = make_dataset(900)
    labels = [[topic] for topic in topics]
    for row in (10, 200, 411, 702):
        labels[row].append("rare")
    classifier = TextClassifier(model="ngram", verbose=False).fit(texts, labels)
    predictions = classifier.predict(make_dataset(500, seed=1)[0])
    assert sum("rare" in prediction for prediction in predictions) <= 15
