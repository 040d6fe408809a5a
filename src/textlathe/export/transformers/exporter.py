"""Export a model as a directory that transformers' `from_pretrained` loads without custom code."""

from pathlib import Path

from textlathe.export.validation import lock_export_directory
from textlathe.runtime.extras import require_torch
from textlathe.storage.atomic_directory import stage_directory
from textlathe.storage.layout import get_members_directory
from textlathe.storage.serialization import copy_weight_permissions


def export_to_transformers(model_directory: Path, output_directory: Path) -> str:
    """Write a language model, or a classifier's fine-tuned encoder, to output_directory.

    Return a noun phrase that describes what was written, such as "a GPT2LMHeadModel".
    """
    require_torch("The format 'transformers'")
    with (
        lock_export_directory(model_directory, output_directory) as manifest,
        stage_directory(output_directory) as staging_directory,
    ):
        # These import torch, which takes seconds, so invalid directories are rejected first.
        from textlathe.export.transformers.encoder import write_encoder
        from textlathe.export.transformers.language_model import write_language_model

        # After an interrupted save, the committed files are in a subdirectory.
        committed_directory = get_members_directory(model_directory).parent
        if manifest["type"] == "language_model":
            description = write_language_model(committed_directory, staging_directory)
        else:
            description = write_encoder(committed_directory, staging_directory)
        copy_weight_permissions(staging_directory, reference_file=staging_directory / "config.json")
    return description
