"""The sequences of a window model."""

import numpy as np

from textlathe.data.corpus.sequence_packing import SlidingWindowPacking
from textlathe.data.tokenization.greedy import GreedyTokenizer

EOS_ID = 256  # follows the 256 single bytes


def test_every_token_is_a_target_once_and_windows_cross_documents():
    packing = SlidingWindowPacking(GreedyTokenizer([]), 3)
    token_ids = np.array([5, 6, EOS_ID, 7, 8])
    sequence_indices = np.arange(packing.count_sequences(len(token_ids)))
    inputs, targets = packing.build_sequences(token_ids, sequence_indices)
    assert targets[:, 0].tolist() == token_ids.tolist()
    assert inputs[0].tolist() == [EOS_ID, EOS_ID, EOS_ID]
    assert inputs[1].tolist() == [EOS_ID, EOS_ID, 5]
    assert inputs[4].tolist() == [6, EOS_ID, 7]
