"""Holdout and cross-validation splits."""

import numpy as np
import pytest

from textlathe.data.folds import assign_folds
from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import RowGroups, group_rows
from textlathe.data.splits import split_training_data
from textlathe.errors import InputError


def split(group_ids, targets, holdout_size=100, cross_validate=True, timestamps=None):
    _, group_ids = np.unique(group_ids, return_inverse=True)
    return split_training_data(
        RowGroups(near_duplicate_ids=np.arange(len(group_ids)), group_ids=group_ids),
        np.asarray(targets),
        holdout_size=holdout_size,
        cross_validate=cross_validate,
        seed=0,
        timestamps=timestamps,
    )


@pytest.mark.parametrize("has_pairs", [False, True])
def test_splits_keep_duplicates_together_and_every_class_in_training(has_pairs):
    rng = np.random.default_rng(0)
    group_ids = rng.integers(150, size=400)
    texts = [rng.choice(["Text {}", "text  {} "]).format(group_id) for group_id in group_ids]
    targets = np.concatenate([[3, 4, 4], rng.integers(3, size=397)])  # 3 and 4 are rare classes
    inputs = InputBatch(texts, list(map(str, range(400))) if has_pairs else None)
    splits = split(group_rows(inputs, targets).group_ids, targets, holdout_size=40)

    assert sorted(splits.row_order) == list(range(400))
    assert 40 <= len(splits.holdout) < 50
    for validation_indices in [splits.holdout, *splits.folds]:
        train_group_ids = np.delete(group_ids, validation_indices)
        assert not set(group_ids[validation_indices]) & set(train_group_ids)
        minimal_train_indices = np.setdiff1d(splits.select_rows(1), validation_indices)
        assert set(targets[minimal_train_indices]) == set(range(5))


def test_folds_balance_rows_and_classes_with_large_mixed_groups():
    rng = np.random.default_rng(0)
    sizes = np.concatenate([[600, 500, 400, 300], rng.integers(1, 60, 120)])
    group_ids = np.repeat(np.arange(len(sizes)), sizes)
    targets = np.concatenate([rng.choice(4, size, p=rng.dirichlet([2] * 4)) for size in sizes])
    fold_ids = assign_folds(group_ids, targets, 5)

    assert len(set(zip(group_ids, fold_ids, strict=True))) == len(sizes)
    assert np.bincount(fold_ids) / len(fold_ids) == pytest.approx([0.2] * 5, abs=0.03)
    for target in range(4):
        fractions = np.bincount(fold_ids[targets == target]) / (targets == target).sum()
        assert fractions == pytest.approx([0.2] * 5, abs=0.07)


def test_outsized_group_is_sampled_for_evaluation_and_left_out_of_the_holdout():
    group_ids = np.concatenate([np.zeros(200, int), np.arange(1, 801)])
    splits = split(group_ids, np.arange(1000) % 2)

    assert splits.is_evaluated[:200].sum() == 20
    assert splits.is_evaluated[200:].all()
    assert splits.holdout.min() >= 200


def test_rare_classes_do_not_keep_large_groups_from_validation():
    group_ids = np.arange(1000) % 5
    targets = np.concatenate([2 + np.arange(5), np.arange(995) // 5 % 2])  # one in each group
    splits = split(group_ids, targets)

    assert splits.is_evaluated.tolist() == [False] * 5 + [True] * 995
    for fold in splits.folds:
        assert set(targets[splits.mark_trainable(fold)]) == set(range(7))


def test_groups_that_equal_the_labels_are_rejected():
    with pytest.raises(InputError, match="two different texts in different groups"):
        split(np.arange(100) % 5, np.arange(100) % 5)


@pytest.mark.parametrize("cross_validate", [False, True])
@pytest.mark.parametrize("group_count", [10, 300, 100_000])
def test_date_split_validates_late_rows_with_earlier_rows_of_other_groups(
    group_count, cross_validate
):
    rng = np.random.default_rng(0)
    group_ids = rng.integers(group_count, size=2000)
    timestamps = rng.integers(100, size=2000).astype(float)  # with ties
    timestamps[:50] = np.nan
    splits = split(group_ids, np.arange(2000) % 3, 100, cross_validate, timestamps)

    assert splits.is_evaluated[splits.holdout].all()
    assert timestamps[splits.is_evaluated].min() >= 78
    for fold in [splits.holdout, *splits.folds]:
        is_trainable = splits.mark_trainable(fold)
        assert is_trainable.mean() > 0.55
        assert not set(group_ids[fold]) & set(group_ids[is_trainable])
        if splits.is_evaluated[fold].any():
            assert np.nanmax(timestamps[is_trainable]) < timestamps[splits.is_evaluated].min()
    if cross_validate:  # so that label errors cover every row
        assert sorted(np.concatenate(splits.folds)) == list(range(2000))


def test_date_split_trains_on_the_earlier_half_of_a_new_class():
    targets = np.arange(1000) % 2
    targets[900::5] = 2
    splits = split(np.arange(1000), targets, timestamps=np.arange(1000.0))

    assert np.flatnonzero(splits.is_evaluated & (targets == 2)).tolist() == [*range(950, 1000, 5)]
    assert splits.mark_trainable(splits.holdout)[900:950:5].all()


@pytest.mark.parametrize("seed", range(150))
def test_random_splits_are_disjoint_and_leave_every_class_for_training(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(12, 200)
    targets = rng.zipf(2, row_count).clip(max=12)
    group_ids = rng.integers(rng.integers(5, 200), size=row_count)
    timestamps = rng.permutation(row_count) % rng.integers(2, 30) * 1.0 if seed % 2 else None
    splits = split(group_ids, targets, 10, seed % 3 > 0, timestamps)

    held_out_indices = np.concatenate(splits.folds)
    assert len(set(held_out_indices)) == len(held_out_indices)
    assert set(splits.holdout) <= set(held_out_indices)
    assert splits.is_evaluated[splits.holdout].any()
    assert sorted(splits.row_order) == list(range(row_count))
    minimal_indices = splits.select_rows(1)
    for fold in [splits.holdout, *splits.folds]:
        is_trainable = splits.mark_trainable(fold)
        assert not is_trainable[fold].any()
        assert not set(group_ids[fold]) & set(group_ids[is_trainable & ~splits.is_exempt])
        assert set(targets[minimal_indices[is_trainable[minimal_indices]]]) == set(targets)


def test_small_holdout_covers_many_groups_and_withholds_them_whole():
    group_ids = np.arange(20_000) // 10
    groups = RowGroups(near_duplicate_ids=group_ids, group_ids=group_ids)
    splits = split_training_data(
        groups, group_ids % 2, holdout_size=200, cross_validate=False, seed=0
    )
    held_out_groups = np.unique(group_ids[splits.holdout])
    assert len(splits.holdout) == 200
    assert len(held_out_groups) > 70
    is_trainable = splits.mark_trainable(splits.holdout)
    assert not np.isin(group_ids[is_trainable], held_out_groups).any()
    assert is_trainable.mean() >= 0.95
