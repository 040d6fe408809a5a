"""Write a language model and its tokenizer for transformers' `AutoModelForCausalLM`."""

from pathlib import Path

from textlathe.nn import pretrained
from textlathe.nn.decoders.gpt import GPT
from textlathe.nn.decoders.gpt_conversion import to_transformers
from textlathe.nn.decoders.serialization import load_pretrained_decoder

_SPECIAL_TOKEN_ROLES = ("pad", "unk", "bos", "eos")


def write_language_model(model_directory: Path, output_directory: Path) -> str:
    """Write the model, and return a noun phrase that describes it."""
    network, packing = load_pretrained_decoder(str(model_directory))
    tokenizer = packing.tokenizer
    # The exported tokenizer prepends the tokens that `generate` prepends to a nonempty prompt.
    placeholder_prompt = [0]
    prefix_ids = packing.add_prompt_prefix(placeholder_prompt)[: -len(placeholder_prompt)]
    backend = tokenizer.create_prefixed_backend(prefix_ids)

    model: pretrained.Model
    if isinstance(network, GPT):
        config, state_dict = to_transformers(network)
        model = pretrained.build_causal_lm(config, state_dict)
    else:
        model = network.model
    bos_id = tokenizer.get_special_id("bos")
    eos_id = tokenizer.get_special_id("eos")
    suppressed_ids = [token_id for token_id in tokenizer.special_ids if token_id != eos_id]
    model.config.update({"bos_token_id": bos_id, "eos_token_id": eos_id})
    model.generation_config.update(
        bos_token_id=bos_id,
        eos_token_id=eos_id,
        pad_token_id=eos_id,
        suppress_tokens=suppressed_ids or None,
    )
    pretrained.save_model(model, output_directory)

    special_tokens = {"pad": tokenizer.special_tokens["eos"]} | tokenizer.special_tokens
    token_options = {
        f"{role}_token": special_tokens[role]
        for role in _SPECIAL_TOKEN_ROLES
        if role in special_tokens
    }
    pretrained.save_tokenizer(
        backend,
        output_directory,
        **token_options,
        model_max_length=network.context_length,
        padding_side="left",  # for batched generation
    )
    return f"a {type(model).__name__}"
