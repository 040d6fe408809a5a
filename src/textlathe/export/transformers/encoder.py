"""Write a classifier's fine-tuned encoder for transformers' text-classification pipeline."""

from pathlib import Path

from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.encoders.pooling import Pooling
from textlathe.errors import InputError
from textlathe.export.transformers.pooling_head import build_pooling_classifier, can_emulate
from textlathe.export.transformers.prompt_template import build_prompted_tokenizer
from textlathe.nn import pretrained
from textlathe.nn.encoders.pretrained_encoder import TransformersClassifier
from textlathe.nn.sequence_model import load_head
from textlathe.storage.layout import MEMBERS_DIRECTORY
from textlathe.storage.manifest import MemberRecord, find_member
from textlathe.storage.model_directory import open_model_directory, require_classifier
from textlathe.tasks.registry import load_task


def write_encoder(model_directory: Path, output_directory: Path) -> str:
    """Write the first `encoder` member and its tokenizer, and return a noun phrase for it."""
    with open_model_directory(model_directory) as manifest:
        task = load_task(require_classifier(manifest, model_directory)["task"])
        member = find_member(
            manifest,
            "mean_pooling_encoder",
            "pooling_encoder",
            "transformers_classifier",
            member_type="network",
        )
        if member is None:
            raise InputError(
                f"{model_directory} has no encoder member. Train with --model encoder."
            )
        member_directory = model_directory / MEMBERS_DIRECTORY / member["name"]
        model = _load_sequence_classifier(member_directory, member)
        tokenizer = EncoderTokenizer.load(member_directory)
    _validate_tokenizer(tokenizer)
    backend = tokenizer.backend
    if tokenizer.prefix:
        backend = build_prompted_tokenizer(backend, tokenizer.prefix)

    config = model.config
    config.problem_type = None if task.is_single_label else "multi_label_classification"
    config.id2label = dict(enumerate(task.label_names))
    config.label2id = {name: index for index, name in enumerate(task.label_names)}
    pretrained.save_model(model, output_directory)

    input_names = ["input_ids", "token_type_ids", "attention_mask"]
    if getattr(config, "type_vocab_size", 0) <= 1:
        input_names.remove("token_type_ids")
    pretrained.save_tokenizer(
        backend,
        output_directory,
        pad_token=backend.id_to_token(config.pad_token_id or 0),
        model_max_length=tokenizer.max_tokens,
        model_input_names=input_names,
    )
    return f"the member {member['name']}, alone and uncalibrated, as a {type(model).__name__}"


def _load_sequence_classifier(member_directory: Path, member: MemberRecord) -> pretrained.Model:
    """Return the member's network as one of transformers' ForSequenceClassification classes."""
    if member["network"] and member["network"]["type"] == "transformers_classifier":
        return TransformersClassifier.load(member_directory).body.float()
    backbone = pretrained.load_saved_model(member_directory)
    head = load_head(member_directory)
    pooling = Pooling.load(member_directory)
    if not can_emulate(backbone, pooling, head.out_features):
        raise InputError(
            f"transformers' class for {member['name']} cannot represent its "
            f"{'+'.join(pooling.modes)}-pooling head. Train with --model encoder --set "
            "encoder.head=stock."
        )
    return build_pooling_classifier(backbone, pooling, head)


def _validate_tokenizer(tokenizer: EncoderTokenizer) -> None:
    """Raise InputError if tokenizer preprocesses texts in a way that the pipeline cannot."""
    if tokenizer.max_chunks > 1:
        raise InputError(
            f"transformers' pipeline reads one window of each text, not {tokenizer.max_chunks}. "
            "Train with --set encoder.windows=1."
        )
