"""Split a corpus into training and validation text."""

from dataclasses import dataclass, replace

from textlathe.data.corpus.corpus import Corpus
from textlathe.data.corpus.holdout import split_document_fraction, split_holdout
from textlathe.lm.recipe import DataConfig
from textlathe.runs.results import HoldoutSummary

# With fewer documents, such as one long file, holding out whole documents and truncating the
# others could leave almost no training text.
_MIN_DOCUMENT_COUNT = 100


@dataclass(frozen=True)
class CorpusSplit:
    training: Corpus
    validation: Corpus
    holdout: HoldoutSummary | None  # None if the user supplied the validation text


def adapt_data_config(corpus: Corpus, config: DataConfig) -> DataConfig:
    """Return config, without its per-document settings if corpus has too few documents."""
    if corpus.document_count >= _MIN_DOCUMENT_COUNT:
        return config
    return config.replace(holdout_documents=0, document_tokens=0)


def split_corpus(corpus: Corpus, validation: Corpus | None, config: DataConfig) -> CorpusSplit:
    """Return the training and validation corpora. Without validation, hold out a part."""
    if 0 < config.most_documents < corpus.document_count:
        corpus, _ = corpus.split_documents(config.most_documents, config.seed)
    if validation is not None:
        return CorpusSplit(corpus, validation, holdout=None)

    if config.holdout_documents and corpus.document_count > 1:
        holdout = split_document_fraction(corpus, config.holdout_documents, config.seed)
    else:
        holdout = split_holdout(corpus, config.holdout_bytes, config.seed)
    summary: HoldoutSummary = {
        "unit": holdout.unit,
        "count": holdout.unit_count,
        "bytes": holdout.scored.byte_count,
        "withheld_bytes": corpus.byte_count - holdout.training.byte_count,
    }
    scored = replace(holdout.scored, name=f"The held-out part of {corpus.name}")
    return CorpusSplit(holdout.training, scored, summary)
