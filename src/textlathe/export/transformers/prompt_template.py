"""Move a prompt into a tokenizer's template, because transformers' pipeline cannot add one."""

import copy

import tokenizers
from tokenizers.processors import TemplateProcessing

from textlathe.data.tokenization.pair_template import PairTemplate
from textlathe.errors import InputError

_SAMPLE_TEXTS = ("my parcel is late", "3 days!", "(Über)")


def build_prompted_tokenizer(backend: tokenizers.Tokenizer, prompt: str) -> tokenizers.Tokenizer:
    """Return a copy of backend that inserts the tokens of prompt before each first text.

    Raise InputError if that differs from tokenizing prompt and text together, as it does where a
    token includes the space before a word.
    """
    prompt_ids = backend.encode(prompt.rstrip(), add_special_tokens=False).ids
    sample = backend.encode(_SAMPLE_TEXTS[0])
    single_slots = list(zip(sample.ids, sample.type_ids, sample.sequence_ids, strict=True))
    pair = PairTemplate.from_backend(backend)
    pair_slots = list(zip(pair.ids.tolist(), pair.token_type_ids.tolist(), pair.sides, strict=True))
    special_ids = {token_id for token_id, _, side in single_slots + pair_slots if side is None}

    prompted = copy.deepcopy(backend)
    prompted.post_processor = TemplateProcessing(
        single=_format_template(single_slots, prompt_ids),
        pair=_format_template(pair_slots, prompt_ids),
        special_tokens=[
            {
                "id": _name_token(token_id),
                "ids": [token_id],
                "tokens": [backend.id_to_token(token_id)],
            }
            for token_id in special_ids.union(prompt_ids)
        ],
    )
    if any(
        prompted.encode(text).ids != backend.encode(prompt + text).ids for text in _SAMPLE_TEXTS
    ):
        raise InputError(
            f"transformers' pipeline cannot add the prefix {prompt!r} to each text. Train with "
            "--set encoder.prefix=''."
        )
    return prompted


def _format_template(slots: list[tuple[int, int, int | None]], prompt_ids: list[int]) -> list[str]:
    """Return the pieces for slots, each a token id, a type id, and its text's index or None."""
    pieces = []
    for token_id, type_id, side in slots:
        if side is None:
            pieces.append(f"{_name_token(token_id)}:{type_id}")
        elif (text_piece := f"${'AB'[side]}:{type_id}") not in pieces:
            if side == 0:
                pieces += [f"{_name_token(prompt_id)}:{type_id}" for prompt_id in prompt_ids]
            pieces.append(text_piece)
    return pieces


def _name_token(token_id: int) -> str:
    """A token's own text can contain ":", which a template reserves."""
    return f"token{token_id}"
