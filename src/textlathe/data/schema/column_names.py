"""Conventional names of text and label columns.

The names are listed as keys, the form that `normalize_column_name` returns.
"""

import re
import unicodedata

TEXT_NAMES = frozenset({
    "text", "texts", "sentence", "content", "body", "message", "review", "comment", "tweet",
    "document", "description", "utterance", "query", "question", "input", "feedback", "abstract",
    "article", "post", "headline", "phrase", "sms", "reviewtext", "commenttext", "tweettext",
    "fulltext", "messagetext", "texte", "texto", "testo", "tekst", "текст", "文本",
})  # fmt: skip
# A cell under one of these names can list several labels.
PLURAL_LABEL_NAMES = frozenset({"labels", "classes", "categories", "tags", "topics", "intents"})
LABEL_NAMES = PLURAL_LABEL_NAMES | {
    "label", "class", "category", "target", "intent", "sentiment", "topic", "tag", "emotion",
    "polarity", "goldlabel", "labeltext", "labelname", "classname", "isduplicate", "y", "cats",
    "kategorie", "catégorie", "categoría", "categoria", "étiquette", "etiqueta", "метка", "标签",
}  # fmt: skip
# In a table of corrections: a column that a person added, and one that textlathe wrote.
CORRECTION_NAMES = frozenset({
    "correction", "corrected", "correct", "fix", "fixed", "actual",
    *(
        qualifier + name
        for qualifier in ("corrected", "correct", "fixed", "new", "true", "actual", "final")
        for name in LABEL_NAMES
    ),
})  # fmt: skip
PREDICTION_NAMES = frozenset({"prediction", "newprediction", "suggestion"})
PAIR_NAMES = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("sentencea", "sentenceb"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("text", "pair"),
    ("question", "sentence"),
)
# Columns of instruction-tuning data, in the order in which a language model reads them.
PROMPT_NAMES = ("system", "instruction", "context", "input", "prompt", "question", "query")
COMPLETION_NAMES = ("completion", "response", "output", "answer", "chosen")
MESSAGE_LIST_NAMES = ("messages", "conversations", "conversation")
SPLIT_NAMES = frozenset({"train", "test", "validation", "valid", "val", "dev"})
KNOWN_NAMES = TEXT_NAMES | LABEL_NAMES | {name for pair in PAIR_NAMES for name in pair}


def normalize_column_name(name: str) -> str:
    """Return the key of name, without the case and separators in which exports of a table vary."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", unicodedata.normalize("NFKC", name).casefold())


def deduplicate_column_names(header: list[str]) -> list[str]:
    """Return unique names, for output formats that key cells by name.

    A blank third name becomes "column_3", and a second "text" becomes "text_2".
    """
    unique_names: list[str] = []
    for position, name in enumerate(header, start=1):
        stem = name if name.strip() else f"column_{position}"
        candidate = stem
        suffix = 1
        while candidate in unique_names or (candidate != name and candidate in header):
            suffix += 1
            candidate = f"{stem}_{suffix}"
        unique_names.append(candidate)
    return unique_names
