"""Find the pretrained models that a run may use, and their sizes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from textlathe.classify.members import MEMBER_CLASSES, Member, select_member_classes
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.encoder_catalog import (
    DEFAULT_DECODER,
    ENCODER_CATALOG,
    is_cataloged,
)
from textlathe.encoders.specification import (
    STATIC_TABLE_RESTRICTION,
    describe_unknown_modules,
    is_known_encoder,
    read_specification,
)
from textlathe.errors import InputError
from textlathe.graphs.architectures import is_known_architecture
from textlathe.runtime import hub
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.cost_model import TransformerSize
from textlathe.runtime.extras import require_torch
from textlathe.runtime.time_budget import TimeBudget
from textlathe.storage.layout import has_manifest


class PretrainedModels(NamedTuple):
    """Model sizes, by hub name or directory."""

    encoders: dict[str, TransformerSize]
    decoders: dict[str, TransformerSize]


class ModelDescription(NamedTuple):
    size: TransformerSize
    is_decoder: bool


def resolve_pretrained_models(
    recipe_members: Sequence[Member],
    options: ClassifierOptions,
    budget: TimeBudget,
    logger: ProgressLogger,
) -> PretrainedModels:
    """Return the models that a recipe or --encoder names, or else the available default ones."""
    if recipe_members:
        # A recipe assigns its models to members itself, so they need not be told apart.
        sizes = _read_recipe_sizes(recipe_members, budget, logger)
        return PretrainedModels(encoders=sizes, decoders={})

    member_classes = select_member_classes(options.models)
    backbones = {member_class.capabilities.backbone for member_class in member_classes}
    uses_encoder = "encoder" in backbones
    uses_decoder = "decoder" in backbones
    if options.encoders and not (uses_encoder or uses_decoder):
        kinds = [kind for kind, each in MEMBER_CLASSES.items() if each.capabilities.backbone]
        raise InputError(
            f"--encoder needs --model {', '.join(kinds[:-1])} or {kinds[-1]}, or no --model at all."
        )

    encoders = {}
    decoders = {}
    for name in options.encoders:
        size, is_decoder = read_model_description(name, budget)
        if uses_encoder:
            _warn_unknown_modules(name, logger)
        if uses_decoder and (is_decoder or not uses_encoder):
            decoders[name] = size
        else:
            encoders[name] = size
            if size.is_static and any(
                each.capabilities.needs_transformer for each in member_classes
            ):
                logger.log_info(f"{name} is not fine-tuned: {STATIC_TABLE_RESTRICTION}.")
    if options.models:
        for member_class in member_classes:
            is_decoder_member = member_class.capabilities.backbone == "decoder"
            _validate_static_tables(member_class, decoders if is_decoder_member else encoders)
    if options.models and uses_decoder and not decoders:
        decoders[DEFAULT_DECODER] = read_model_description(DEFAULT_DECODER, budget).size
    # Without --model, a decoder in --encoder replaces the default encoders.
    if uses_encoder and not encoders and (options.models or not decoders):
        encoders = find_available_encoders(budget, logger)
    return PretrainedModels(encoders, decoders)


def find_available_encoders(
    budget: TimeBudget, logger: ProgressLogger
) -> dict[str, TransformerSize]:
    """Return the catalog's encoders: all of them, or without the hub only the cached ones."""
    sizes = {name: record.size for name, record in ENCODER_CATALOG.items()}
    cached_sizes = {name: size for name, size in sizes.items() if hub.is_available_locally(name)}
    with budget.pause():
        if cached_sizes == sizes or hub.is_hub_reachable():
            return sizes
    fallback = "only the encoders that are cached" if cached_sizes else "no pretrained encoder"
    logger.log_warning(f"The Hugging Face hub cannot be reached, so this run uses {fallback}.")
    return cached_sizes


def read_model_description(name: str, budget: TimeBudget) -> ModelDescription:
    """Return the size and the type of a pretrained model, without loading its weights."""
    with hub.guard_download(name, budget):
        if name in ENCODER_CATALOG:
            return ModelDescription(ENCODER_CATALOG[name].size, is_decoder=False)
        if has_manifest(Path(name)) or not is_known_encoder(name):
            description = _describe_with_torch(name)
            if description.is_decoder:
                return description
        specification = read_specification(name)
        if not (specification.is_static or is_known_architecture(specification.config)):
            require_torch(f"The encoder {name}")
        return ModelDescription(specification.size, is_decoder=False)


def _describe_with_torch(name: str) -> ModelDescription:
    """Describe a language model, or an architecture that only transformers can identify."""
    require_torch(f"The model {name}")
    from textlathe.nn import pretrained
    from textlathe.nn.decoders.serialization import read_decoder_size

    native_size = read_decoder_size(name)  # of a language model that textlathe saved
    if native_size is not None:
        return ModelDescription(TransformerSize(*native_size), is_decoder=True)
    layer_count, hidden_size, is_decoder = pretrained.read_model_config(name)
    return ModelDescription(TransformerSize(layer_count, hidden_size), is_decoder)


def _read_recipe_sizes(
    members: Sequence[Member], budget: TimeBudget, logger: ProgressLogger
) -> dict[str, TransformerSize]:
    """Return the size of each member's model, at the revision that the recipe records."""
    sizes = {}
    for member in members:
        name, reference = member.pretrained_model, member.pretrained_reference
        if name is None or reference is None:
            continue
        sizes[name] = read_model_description(reference, budget).size
        _validate_static_tables(type(member), {name: sizes[name]})
        if member.capabilities.backbone == "encoder":
            _warn_unknown_modules(reference, logger)
    return sizes


def _validate_static_tables(member_class: type[Member], sizes: dict[str, TransformerSize]) -> None:
    """Raise InputError if member_class needs a transformer, and sizes holds only static tables."""
    has_only_static_tables = sizes and all(size.is_static for size in sizes.values())
    if member_class.capabilities.needs_transformer and has_only_static_tables:
        raise InputError(
            f"--model {member_class.kind} cannot start from {next(iter(sizes))}: "
            f"{STATIC_TABLE_RESTRICTION}."
        )


def _warn_unknown_modules(name: str, logger: ProgressLogger) -> None:
    # Every encoder of the catalog is mean-pooled, so the fallback is right for it.
    if not is_cataloged(name) and (warning := describe_unknown_modules(name)):
        logger.log_warning(warning)
