"""The schema of model.json, the manifest of a model directory, in format 5.

Each TypedDict is one JSON object, so its field names are the saved keys. A "type" key selects
the variant of a record. storage/migrations.py converts formats 1 to 4 to this schema.

The format grows without a new version number, by these rules:

1. A new task, member, network, stacker or kind of model gets a new "type".
2. Anything else that changes predictions gets a new key in the manifest, which is written only
   if the model uses the feature. This includes a new file, or a new key in a member's own files.
3. A reader rejects a key or a type that it does not know, so it cannot predict without it.
4. What an earlier reader may safely ignore goes into "metadata", or into a file of its own.
"""

from collections.abc import Mapping
from typing import Any, Final, Literal, NotRequired, TypedDict, cast, get_args

from textlathe.errors import InputError

FORMAT_VERSION: Final = 5

type _Label = str | int | float | bool


class MulticlassTaskRecord(TypedDict):
    type: Literal["multiclass"]
    labels: list[_Label]  # in the order of the logits
    positive_label: NotRequired[_Label]  # always present if there are two labels


class MultiLabelTaskRecord(TypedDict):
    type: Literal["multi_label"]
    labels: list[_Label]
    thresholds: list[float] | None  # the probability from which each label is predicted
    positive_label: NotRequired[_Label]


class CausalLMTaskRecord(TypedDict):
    type: Literal["causal_lm"]


type TaskRecord = MulticlassTaskRecord | MultiLabelTaskRecord


class ColumnsRecord(TypedDict):
    """The names of the columns that the model was trained on. JSON holds the tuples as lists."""

    text: tuple[str, ...]
    pair: str | None
    label: tuple[str, ...]


type NetworkType = Literal[
    "mean_pooling_encoder",
    "pooling_encoder",  # any other pooling, which pooling.json describes
    "static_table",
    "transformers_classifier",
    "bilstm",
    "decoder",
    "onnx",
]


class NetworkRecord(TypedDict):
    type: NetworkType
    is_int8: NotRequired[bool]  # on a CPU it runs int8.onnx, which may replace model.safetensors


class MemberRecord(TypedDict):
    name: str  # its subdirectory of members/
    type: str  # a name in the scorer registry, which users extend, or "decoder" in a language model
    network: NetworkRecord | None  # None if the scorer declares no network


class LinearStackerRecord(TypedDict):
    type: Literal["linear"]
    weights: list[float]  # one for each member
    bias: list[float]  # one for each logit


class MLPStackerRecord(TypedDict):
    """The weights are in members/meta-network.safetensors."""

    type: Literal["mlp"]
    layer_count: int
    centers_logits: bool


type StackerRecord = LinearStackerRecord | MLPStackerRecord


class CascadeStageRecord(TypedDict):
    members: list[str]
    stacker: StackerRecord
    exit_threshold: float | None


class ThresholdRecord(TypedDict):
    """One point of the risk-coverage curve."""

    threshold: float  # of the confidence
    coverage: float
    accuracy_lower_bound: float


class OutOfScopeRecord(TypedDict):
    """The detector's arrays are in members/out-of-scope.safetensors."""

    distance_members: list[str]  # the members whose embedding distances it reads
    threshold: float  # of the score


class FileRecord(TypedDict):
    size: int  # in bytes
    xxh3_64: str  # the checksum, in hexadecimal
    is_optional: NotRequired[bool]  # the model predicts the same without the file


class _ManifestBase(TypedDict):
    format_version: int
    is_exported: bool  # written by `export`, so that it runs without torch
    members: list[MemberRecord]  # in the order of the stacker's inputs
    # By POSIX path relative to members/. Empty after a migration: formats 1 to 4 have no checksums.
    files: dict[str, FileRecord]
    metadata: NotRequired[dict[str, Any]]  # never validated, and never affects predictions


class ClassifierManifest(_ManifestBase):
    type: Literal["classifier"]
    task: TaskRecord
    columns: ColumnsRecord
    stacker: StackerRecord
    cascade: NotRequired[list[CascadeStageRecord]]  # the stages before the full ensemble
    risk_coverage: list[ThresholdRecord]  # in descending order; empty in the earliest models
    out_of_scope: NotRequired[OutOfScopeRecord]  # absent in the models of earlier releases


class LanguageModelManifest(_ManifestBase):
    type: Literal["language_model"]
    task: CausalLMTaskRecord


type Manifest = ClassifierManifest | LanguageModelManifest

# For each record with variants, the schema of each "type".
_MANIFEST_SCHEMAS = {"classifier": ClassifierManifest, "language_model": LanguageModelManifest}
_TASK_SCHEMAS: dict[str, dict[str, Any]] = {
    "classifier": {"multiclass": MulticlassTaskRecord, "multi_label": MultiLabelTaskRecord},
    "language_model": {"causal_lm": CausalLMTaskRecord},
}
_NETWORK_SCHEMAS = dict.fromkeys(get_args(NetworkType.__value__), NetworkRecord)
_STACKER_SCHEMAS = {"linear": LinearStackerRecord, "mlp": MLPStackerRecord}


class UnsupportedFeatureError(InputError):
    """A saved model has a key or a type that this version does not know."""


def parse_manifest(content: Mapping[str, Any]) -> Manifest:
    """Return content as a manifest, after validating the keys and the type of every record.

    Raise UnsupportedFeatureError for an unknown key or type, and ValueError for a missing key. A
    member's own type is left to the scorer registry.
    """
    validate_variant(content, _MANIFEST_SCHEMAS, "the model")
    manifest = cast(Manifest, content)
    validate_variant(manifest["task"], _TASK_SCHEMAS[manifest["type"]], "the task")
    for member in manifest["members"]:
        validate_keys(member, MemberRecord, "a member")
        if member["network"] is not None:
            description = f"the network of {member['name']!r}"
            validate_variant(member["network"], _NETWORK_SCHEMAS, description)
    for path, file in manifest["files"].items():
        validate_keys(file, FileRecord, f"the record of {path!r}")
    if manifest["type"] == "classifier":
        _validate_classifier_records(manifest)
    return manifest


def _validate_classifier_records(manifest: ClassifierManifest) -> None:
    validate_keys(manifest["columns"], ColumnsRecord, "the record of the columns")
    validate_variant(manifest["stacker"], _STACKER_SCHEMAS, "the stacker")
    for stage in manifest.get("cascade", []):
        validate_keys(stage, CascadeStageRecord, "a cascade stage")
        validate_variant(stage["stacker"], _STACKER_SCHEMAS, "the stacker of a cascade stage")
    for threshold in manifest["risk_coverage"]:
        validate_keys(threshold, ThresholdRecord, "a confidence threshold")
    if "out_of_scope" in manifest:
        validate_keys(manifest["out_of_scope"], OutOfScopeRecord, "the out-of-scope detector")


def validate_variant(
    record: Mapping[str, Any], schemas: Mapping[str, Any], description: str
) -> None:
    """Validate record against the TypedDict that schemas holds for its "type"."""
    if "type" not in record:
        raise ValueError(f"{description} lacks the key 'type'")
    if record["type"] not in schemas:
        raise UnsupportedFeatureError(f"{description} has the unknown type {record['type']!r}")
    validate_keys(record, schemas[record["type"]], description)


def validate_keys(record: Mapping[str, Any], schema: Any, description: str) -> None:
    """Raise an error unless record has all required keys of the TypedDict schema, and no others.

    description names the record in the error message.
    """
    if unknown_keys := record.keys() - schema.__required_keys__ - schema.__optional_keys__:
        raise UnsupportedFeatureError(f"{description} has the unknown key {min(unknown_keys)!r}")
    if missing_keys := schema.__required_keys__ - record.keys():
        raise ValueError(f"{description} lacks the key {min(missing_keys)!r}")


def find_member(
    manifest: Manifest, *network_types: NetworkType, member_type: str | None = None
) -> MemberRecord | None:
    """Return the first member whose network has one of network_types, if any.

    If member_type is given, members of other types are skipped.
    """
    for member in manifest["members"]:
        network = member["network"]
        has_network_type = network is not None and network["type"] in network_types
        if has_network_type and member_type in (None, member["type"]):
            return member
    return None
