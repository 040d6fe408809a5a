"""Assemble text pairs from their two separately tokenized sides.

When the tokenizers library truncates a pair, it also builds every combination of the two sides'
overflow chunks, which takes time and memory quadratic in their lengths and cannot be disabled.
This module produces the same ids and token type ids without the overflow.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import tokenizers

from textlathe.runtime.array_types import BoolArray, IntArray

_PLACEHOLDER_IDS = (2**31 - 2, 2**31 - 1)  # one for each side, beyond any vocabulary


class EncodedRows(NamedTuple):
    """The concatenated tokens of some rows."""

    ids: IntArray  # [tokens]
    token_type_ids: IntArray  # [tokens]
    lengths: IntArray  # [rows]
    is_truncated: BoolArray  # [rows]


@dataclass(frozen=True)
class PairTemplate:
    """A pair's layout, such as [CLS] A [SEP] B [SEP], with one slot per special token or side."""

    ids: IntArray  # [slots], meaningful for special tokens only
    token_type_ids: IntArray  # [slots]
    sides: list[int | None]  # [slots], 0 or 1 for a side and None for a special token

    @classmethod
    def from_backend(cls, backend: tokenizers.Tokenizer) -> Self:
        """Read the layout from the post-processor's output for two sides of one token each."""
        # Padding yields a token with any vocabulary, whereas a sample text might yield none.
        first, second = backend.encode_batch_fast(["", ""], add_special_tokens=False)
        first.pad(1, pad_id=_PLACEHOLDER_IDS[0])
        second.pad(1, pad_id=_PLACEHOLDER_IDS[1])
        pair = backend.post_process(first, second)
        sides = [
            _PLACEHOLDER_IDS.index(token_id) if token_id in _PLACEHOLDER_IDS else None
            for token_id in pair.ids
        ]
        return cls(
            ids=np.array(pair.ids, np.int32),
            token_type_ids=np.array(pair.type_ids, np.int8),
            sides=sides,
        )

    def assemble_pairs(
        self, first: list[tokenizers.Encoding], second: list[tokenizers.Encoding], max_tokens: int
    ) -> EncodedRows:
        """Join sides that were encoded without special tokens and truncated to max_tokens."""
        side_ids = [encoding.ids for encoding in chain(first, second)]
        stored_lengths = np.array(list(map(len, side_ids))).reshape(2, -1)  # [2, rows]
        side_starts = stored_lengths.cumsum().reshape(2, -1) - stored_lengths

        # Which side is longer depends on the lengths before the backend truncated them.
        full_lengths = stored_lengths.copy()
        for side, encodings in enumerate((first, second)):
            for row_index in np.flatnonzero(stored_lengths[side] >= max_tokens):
                full_lengths[side, row_index] += sum(map(len, encodings[row_index].overflowing))
        special_token_count = self.sides.count(None)
        kept_lengths = _truncate_longest_first(full_lengths, max_tokens - special_token_count)

        # Each slot of each row is a span of all_ids: the template's ids, then those of all sides.
        all_ids = np.fromiter(chain(self.ids, chain.from_iterable(side_ids)), np.int32)
        span_starts = np.tile(np.arange(len(self.sides)), (len(first), 1))  # [rows, slots]
        span_lengths = np.ones_like(span_starts)
        for slot, slot_side in enumerate(self.sides):
            if slot_side is not None:
                span_starts[:, slot] = len(self.ids) + side_starts[slot_side]
                span_lengths[:, slot] = kept_lengths[slot_side]
        return EncodedRows(
            ids=all_ids[concatenate_ranges(span_starts.ravel(), span_lengths.ravel())],
            token_type_ids=np.repeat(
                np.tile(self.token_type_ids, len(first)), span_lengths.ravel()
            ),
            lengths=span_lengths.sum(axis=1),
            is_truncated=np.asarray((kept_lengths < full_lengths).any(axis=0)),
        )


def _truncate_longest_first(lengths: IntArray, token_budget: int) -> IntArray:
    """Return the lengths [2, rows] that the library's "longest_first" strategy keeps."""
    shorter = np.minimum(lengths.min(axis=0), token_budget // 2)
    longer = np.minimum(lengths.max(axis=0), token_budget - shorter)
    is_first_longer = lengths[0] > lengths[1]
    return np.where(is_first_longer, [longer, shorter], [shorter, longer])


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Return the concatenation of range(start, start + length) for each start and length."""
    output_starts = lengths.cumsum() - lengths
    indices: IntArray = np.arange(lengths.sum()) + np.repeat(starts - output_starts, lengths)
    return indices
