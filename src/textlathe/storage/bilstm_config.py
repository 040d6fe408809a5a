"""The schema of bilstm.json, which both the torch network and the ONNX writer read."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

from textlathe.storage.layout import BILSTM_CONFIG_FILE
from textlathe.storage.manifest import validate_keys
from textlathe.storage.migrations import migrate_bilstm_config


class BiLSTMConfig(TypedDict):
    layers: int
    width: int  # the hidden size of each direction
    normed: str  # the input of the LayerNorm: "embeddings", or in older models the pooled "mean"


def parse_bilstm_config(content: Mapping[str, Any]) -> BiLSTMConfig:
    """Validate the content of a bilstm.json of any format."""
    config = migrate_bilstm_config(content)
    validate_keys(config, BiLSTMConfig, BILSTM_CONFIG_FILE)
    return cast(BiLSTMConfig, config)
