"""The `textlathe lm generate` command."""

import json
from typing import Annotated

from typer import Argument, Option

from textlathe.cli import flags


def run_lm_generate(
    model_directory: flags.ModelDirectory,
    prompt_arguments: Annotated[
        list[str] | None,
        Argument(metavar="[PROMPT]...", help="The text to continue; - reads standard input."),
    ] = None,
    max_tokens: Annotated[
        int, Option("--max-tokens", metavar="N", help="The maximum number of new tokens.")
    ] = 50,
    temperature: Annotated[
        float, Option("--temperature", metavar="T", help="0 selects greedy decoding.")
    ] = 0.8,
    top_k: Annotated[
        int,
        Option("--top-k", metavar="N", help="Sample among the N most probable tokens; 0 for all."),
    ] = 40,
    top_p: Annotated[
        float, Option("--top-p", metavar="P", help="Sample within a cumulative probability of P.")
    ] = 1.0,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="Make the output reproducible.")
    ] = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Continue a prompt, or several."""
    from textlathe.data.corpus.reading import read_standard_input
    from textlathe.inference.loading import load_language_model

    model = load_language_model(model_directory, device)
    prompts = [
        read_standard_input() if argument == "-" else argument
        for argument in prompt_arguments or [""]
    ]
    sampling = {
        "max_tokens": max_tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": seed,
    }
    if as_json:
        print(json.dumps({"texts": model.generate(prompts, **sampling)}))
    elif len(prompts) > 1:
        print("\n\n".join(model.generate(prompts, **sampling)))
    else:
        pieces = model.stream(prompts[0], **sampling)  # validates sampling before any output
        print(prompts[0], end="")
        for piece in pieces:
            print(piece, end="", flush=True)
        print()
