"""The `textlathe lm inspect` command."""

import json
from typing import Annotated

from typer import Argument, Option

from textlathe.cli import flags
from textlathe.cli.printing import format_percent, print_table
from textlathe.generation.results import AttentionSummary, NearestTokens


def run_lm_inspect(
    model_directory: flags.ModelDirectory,
    text: Annotated[
        str | None,
        Argument(metavar="[TEXT]", help="Show the attention that predicts its last token."),
    ] = None,
    words: Annotated[
        list[str] | None, Option("--word", metavar="WORD", help="Show the tokens nearest to it.")
    ] = None,
    sources: Annotated[
        list[str] | None,
        Option(
            "--data",
            metavar="CORPUS",
            callback=flags.validate_corpus,
            help="Compute the gradients on this corpus, instead of TEXT.",
        ),
    ] = None,
    page_path: flags.PagePath = None,
    text_columns: flags.TextColumns = None,
    sheet: flags.Sheet = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show nearest tokens, attention weights and gradient norms."""
    from textlathe.data.corpus.reading import read_corpus
    from textlathe.data.output_validation import validate_output_page
    from textlathe.inference.loading import load_language_model
    from textlathe.report.language_model import render_inspection
    from textlathe.runtime.console import ProgressLogger
    from textlathe.storage.atomic_file import write_text_atomic

    validate_output_page(page_path, sources or ())
    logger = ProgressLogger()
    corpus = None
    if sources:
        corpus = read_corpus(
            sources, logger.log_info, text_columns=text_columns or (), sheet=sheet, split="test"
        )
    model = load_language_model(model_directory, device)
    inspection = model.inspect_corpus(text, words or (), corpus)
    if as_json:
        print(json.dumps(inspection))
    else:
        _print_nearest_tokens(inspection["nearest"])
        _print_attention(inspection["attention"])
        print("\nGradient norm by layer")
        print_table([[layer, f"{norm:.3g}"] for layer, norm in inspection["gradients"].items()])
    if page_path is not None:
        write_text_atomic(page_path, render_inspection(model_directory.resolve().name, inspection))
        logger.log_info(f"Wrote {page_path}.")


def _print_nearest_tokens(entries: list[NearestTokens]) -> None:
    from textlathe.report.formatting import escape_whitespace

    print("Nearest tokens, by cosine (· is a space)")
    for entry in entries:
        word_tokens = " + ".join(map(escape_whitespace, entry["tokens"]))
        neighbors = "  ".join(
            f"{escape_whitespace(neighbor['token'])} {neighbor['cosine']:.2f}"
            for neighbor in entry["neighbours"]
        )
        print(f"  {word_tokens}:  {neighbors}")


def _print_attention(attention: AttentionSummary | None) -> None:
    from textlathe.report.formatting import escape_whitespace

    if attention is None:
        print("\nThis model has no attention.")
        return
    target, prediction = (
        f"{escape_whitespace(entry['token'])} (probability {format_percent(entry['probability'])})"
        for entry in (attention["next"], attention["guess"])
    )
    print(f"\nAttention, to predict {target}. The most probable token is {prediction}.")
    layers = attention["layers"]  # [layers, tokens]
    rows = [["token", *(f"layer {index + 1}" for index in range(len(layers)))]]
    for position, token in enumerate(attention["tokens"]):
        weights = [format_percent(layer[position]) for layer in layers]
        rows.append([escape_whitespace(token), *weights])
    print_table(rows)
