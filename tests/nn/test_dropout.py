"""The statistics of dropout with precomputed masks."""

import pytest
import torch

from textlathe.nn.dropout import Dropout


def test_masks_have_the_dropout_probability_and_are_independent_and_seeded():
    dropout = Dropout(0.3)
    ones = torch.ones(500, 400)
    torch.manual_seed(0)
    first = dropout(ones)
    second = dropout(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.005)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first)


def test_dropout_preserves_the_mean():
    torch.manual_seed(0)
    outputs = Dropout(0.1)(torch.ones(999, 999))
    assert (outputs == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert outputs.mean() == pytest.approx(1, abs=0.002)
