"""The general sentence encoders among which a plan chooses. None has a task-specific head."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from textlathe.runtime import hub
from textlathe.runtime.cost_model import TransformerSize

type Language = Literal["english", "multilingual"]
# topic_probe: its frozen embeddings separate subjects and intents.
# sentiment_probe: its frozen embeddings retain more of sentiment and style.
# static_probe: a table of token vectors, which embeds texts in almost no time.
# fine_tuning: it is a good starting point for fine-tuning.
type EncoderRole = Literal["topic_probe", "sentiment_probe", "static_probe", "fine_tuning"]


@dataclass(frozen=True, kw_only=True)
class EncoderRecord:
    name: str  # on the Hugging Face Hub
    size: TransformerSize
    max_length: int  # its authors' limit in tokens, which a plan needs before any download
    language: Language
    roles: tuple[EncoderRole, ...]


# From the largest to the smallest, which is the order in which the planner tries them.
_RECORDS = (
    EncoderRecord(
        name="sentence-transformers/all-mpnet-base-v2",
        size=TransformerSize(12, 768),
        max_length=384,
        language="english",
        roles=("topic_probe", "fine_tuning"),
    ),
    EncoderRecord(
        name="intfloat/e5-base-v2",
        size=TransformerSize(12, 768),
        max_length=512,
        language="english",
        roles=("sentiment_probe",),
    ),
    EncoderRecord(
        name="sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
        size=TransformerSize(12, 768),
        max_length=128,
        language="multilingual",
        roles=("topic_probe", "fine_tuning"),
    ),
    EncoderRecord(
        name="sentence-transformers/all-MiniLM-L12-v2",
        size=TransformerSize(12, 384),
        max_length=128,
        language="english",
        roles=("topic_probe", "fine_tuning"),
    ),
    EncoderRecord(
        name="intfloat/e5-small-v2",
        size=TransformerSize(12, 384),
        max_length=512,
        language="english",
        roles=("sentiment_probe",),
    ),
    EncoderRecord(
        name="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        size=TransformerSize(12, 384),
        max_length=128,
        language="multilingual",
        roles=("topic_probe", "fine_tuning"),
    ),
    EncoderRecord(
        name="sentence-transformers/all-MiniLM-L6-v2",
        size=TransformerSize(6, 384),
        max_length=256,
        language="english",
        roles=("topic_probe", "fine_tuning"),
    ),
    EncoderRecord(
        name="minishlab/potion-base-8M",
        size=TransformerSize(0, 256),
        max_length=512,
        language="english",
        roles=("static_probe",),
    ),
)
ENCODER_CATALOG = {record.name: record for record in _RECORDS}

# For a member that needs a decoder, if --encoder names none.
DEFAULT_DECODER = "openai-community/openai-gpt"


def is_cataloged(encoder: str) -> bool:
    """Return whether encoder, which may be name@revision, is in the catalog."""
    return hub.split_revision(encoder)[0] in ENCODER_CATALOG


def cap_length(encoder: str, token_count: int) -> int:
    """Return token_count, or the maximum length of a cataloged encoder if that is smaller."""
    record = ENCODER_CATALOG.get(hub.split_revision(encoder)[0])
    return min(token_count, record.max_length) if record else token_count


def select_encoders(
    role: EncoderRole, available_encoders: Collection[str], is_multilingual: bool
) -> tuple[str, ...]:
    """Return the names of the available encoders for role, from the largest to the smallest.

    The encoders are filtered by the data's language, unless that would leave none of any role.
    """
    language: Language = "multilingual" if is_multilingual else "english"
    available = [record for record in _RECORDS if record.name in available_encoders]
    records = [record for record in available if record.language == language] or available
    return tuple(record.name for record in records if role in record.roles)
