"""The checks and the accuracy estimate, on simulated rows whose distribution is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from textlathe.data.inputs import InputBatch
from textlathe.inference.drift.checks import FALSE_ALARM_RATE, run_checks
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.inference.drift.verdict import build_verdict
from textlathe.inference.drift.vocabulary import HashedVocabulary
from textlathe.runtime.csr_matrix import CsrMatrix

LABELS = ("billing", "shipping", "technical", "fraud")
LABEL_FRACTIONS = (0.5, 0.3, 0.18, 0.02)


def simulate_rows(rng, row_count, *, fractions=LABEL_FRACTIONS, unfamiliar_fraction=0.0):
    """Return independent rows. The last ones are unfamiliar, and have high scores."""
    scores = rng.random(row_count)
    unfamiliar_count = round(unfamiliar_fraction * row_count)
    scores[row_count - unfamiliar_count :] = rng.beta(20, 1, unfamiliar_count)
    label_indices = rng.choice(len(fractions), row_count, p=fractions)
    return RowStatistics(
        predicted_labels=CsrMatrix.from_dense(np.eye(len(fractions))[label_indices]),
        confidence=rng.beta(5, 1, row_count),
        out_of_scope_scores=scores,
        is_out_of_scope=scores >= 0.98,
        topic_scores=scores**12,
        group_ids=np.arange(row_count),
    )


def repeat_rows(rows, repeats):
    """Return rows with each one duplicated within its group."""
    indices = np.arange(len(rows)).repeat(repeats)
    fields = vars(rows) | {"predicted_labels": rows.predicted_labels.to_scipy()}
    fields = {name: values[indices] for name, values in fields.items()}
    fields["predicted_labels"] = CsrMatrix.from_scipy(fields["predicted_labels"])
    return RowStatistics(**fields)


def build_profile(rng, rows):
    """Return the profile of a calibrated model."""
    vocabulary = HashedVocabulary.fit(InputBatch(["a"]), np.zeros(1, int))
    is_correct = rng.random(len(rows)) < rows.confidence
    return DriftProfile(rows=rows, is_correct=is_correct, vocabulary=vocabulary)


def compare_rows(rows, profile, labels=LABELS):
    return build_verdict(rows, profile, labels, total_row_count=len(rows))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def profile(rng):
    return build_profile(rng, simulate_rows(rng, 5000))


@pytest.mark.parametrize(
    ("row_count", "reference_count", "max_group_size", "label_count"),
    [
        (1, 500, 1, 4),
        (20, 20, 1, 4),
        (500, 2000, 1, 2),
        (3000, 100, 1, 4),
        (100, 300, 12, 4),
        (300, 1000, 1, 300),
    ],
)
def test_false_alarm_rate_holds(rng, row_count, reference_count, max_group_size, label_count):
    fractions = rng.dirichlet(np.ones(label_count))

    def draw_rows(group_count):
        rows = simulate_rows(rng, group_count, fractions=fractions)
        return repeat_rows(rows, rng.integers(1, max_group_size + 1, group_count))

    trial_count = 120
    alarm_count = sum(
        bool(run_checks(draw_rows(row_count), draw_rows(reference_count)).detected_kinds)
        for _ in range(trial_count)
    )
    assert alarm_count <= stats.binom.ppf(0.99, trial_count, FALSE_ALARM_RATE)


def test_unfamiliar_texts_are_detected_and_lower_the_estimate(rng, profile):
    result = compare_rows(simulate_rows(rng, 500, unfamiliar_fraction=0.2), profile)
    assert result["kinds"] == ["unfamiliar_texts"]
    assert result["verdict"] == "Drift detected: some texts are unlike the training data."
    assert f"{result['out_of_scope_fraction']:.1%} of the texts" in result["reasons"][0]
    accuracy = result["accuracy"]
    assert accuracy["estimate"] < accuracy["held_out"] - 0.03
    lower, upper = accuracy["interval"]
    assert lower < 0.8 * accuracy["held_out"]  # if every unfamiliar text is wrong
    assert upper > accuracy["held_out"]  # if they are right as often as the others


def test_repeated_unfamiliar_text_counts_once(rng, profile):
    rows = simulate_rows(rng, 400)
    rows.out_of_scope_scores[0] = 1
    rows.topic_scores[0] = 1
    rows.is_out_of_scope[0] = True
    repeated = repeat_rows(rows, [100] + [1] * 399)
    result = compare_rows(repeated, profile)
    assert not result["drift_detected"]
    assert result["out_of_scope_fraction"] > 0.2
    assert "400 groups" in result["notes"][0]

    independent = replace(repeated, group_ids=np.arange(len(repeated)))
    assert "unfamiliar_texts" in compare_rows(independent, profile)["kinds"]


def test_repeated_familiar_text_does_not_hide_drift(rng, profile):
    rows = simulate_rows(rng, 500, unfamiliar_fraction=0.2)
    rows.out_of_scope_scores[0] = 0.2
    rows.topic_scores[0] = 0
    assert compare_rows(repeat_rows(rows, [150] + [1] * 499), profile)["drift_detected"]


def test_negligible_differences_raise_no_alarm_however_significant(rng):
    reference = simulate_rows(rng, 200_000)
    fractions = (0.52, 0.28, 0.175, 0.025)
    rows = simulate_rows(rng, 200_000, fractions=fractions, unfamiliar_fraction=0.01)
    evidence = run_checks(replace(rows, confidence=rows.confidence * 0.99), reference)
    assert evidence.checks["unfamiliar_texts"]["p_value"] < 1e-6
    assert evidence.checks["low_confidence"]["p_value"] < 1e-6
    assert evidence.detected_kinds == []


def test_more_familiar_and_more_confident_rows_are_no_drift(rng, profile):
    rows = simulate_rows(rng, 2000)
    rows = replace(
        rows, out_of_scope_scores=0.8 * rows.out_of_scope_scores, confidence=rows.confidence**0.5
    )
    assert compare_rows(rows, profile)["verdict"] == "No drift detected."


def test_near_duplicates_of_training_rows_do_not_hide_a_new_topic(rng, profile):
    rows = simulate_rows(rng, 2000, unfamiliar_fraction=0.06)
    rows.out_of_scope_scores[:400] = 0.1
    rows.confidence[:400] = 0.999
    assert compare_rows(rows, profile)["kinds"] == ["unfamiliar_texts"]


def test_outliers_among_training_rows_are_no_new_topic(rng, profile):
    rows = simulate_rows(rng, 2000)
    rows.out_of_scope_scores[~rows.is_out_of_scope] *= 0.3
    rows.topic_scores[:] = rows.out_of_scope_scores**12
    assert not compare_rows(rows, profile)["drift_detected"]


def test_lower_confidence_is_detected_and_estimated(rng, profile):
    rows = simulate_rows(rng, 1000)
    rows = replace(rows, confidence=rows.confidence**2)
    result = compare_rows(rows, profile)
    assert "low_confidence" in result["kinds"]
    assert result["accuracy"]["estimate"] == pytest.approx(rows.confidence.mean(), abs=0.04)


def test_rare_label_that_grows_is_named(rng, profile):
    result = compare_rows(simulate_rows(rng, 1000, fractions=(0.47, 0.28, 0.16, 0.09)), profile)
    assert result["kinds"] == ["label_shift"]
    assert [shift["label"] for shift in result["labels"] if shift["shifted"]] == ["fraud"]
    assert "'fraud' from" in result["reasons"][0]


def test_small_changes_of_many_labels_are_detected_together(rng):
    reference = simulate_rows(rng, 5000, fractions=np.full(150, 1 / 150))
    rows = simulate_rows(rng, 500, fractions=np.tile([1 / 75, 0], 75))
    evidence = run_checks(rows, reference)
    assert evidence.detected_kinds == ["label_shift"]
    assert not evidence.is_label_shifted.any()


def test_shift_toward_a_difficult_label_is_only_a_label_shift(rng):
    def draw_rows(row_count, fractions):
        rows = simulate_rows(rng, row_count, fractions=fractions)
        is_difficult = rows.predicted_labels.to_scipy().toarray()[:, 2] > 0
        rows.confidence[is_difficult] *= 0.6
        rows.out_of_scope_scores[is_difficult] **= 0.25
        return rows

    profile = build_profile(rng, draw_rows(5000, LABEL_FRACTIONS))
    rows = draw_rows(1000, (0.1, 0.1, 0.78, 0.02))
    result = compare_rows(rows, profile)
    assert result["kinds"] == ["label_shift"]
    assert result["verdict"].endswith("but the texts look familiar.")
    assert result["accuracy"]["estimate"] == pytest.approx(rows.confidence.mean(), abs=0.03)


@pytest.mark.parametrize(("row_count", "reference_count"), [(50, 2000), (2000, 100), (500, 500)])
def test_accuracy_interval_covers_the_accuracy(rng, row_count, reference_count):
    trial_count = 50
    covered_count = 0
    for _ in range(trial_count):
        rows = simulate_rows(rng, row_count)
        result = compare_rows(rows, build_profile(rng, simulate_rows(rng, reference_count)))
        lower, upper = result["accuracy"]["interval"]
        assert lower <= result["accuracy"]["estimate"] <= upper
        covered_count += lower <= np.mean(rng.random(row_count) < rows.confidence) <= upper
    assert covered_count >= 0.86 * trial_count


def test_few_rows_get_a_note(rng, profile):
    result = compare_rows(simulate_rows(rng, 1), profile)
    assert result["notes"] == ["With 1 independent new text, only a large change can be detected."]
