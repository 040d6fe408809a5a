"""The `textlathe export` command."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from textlathe.cli import flags
from textlathe.cli.export_printing import print_compact_result, print_onnx_result


def run_export(
    model_directory: flags.ModelDirectory,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="A new or empty directory.")
    ],
    export_format: Annotated[
        Literal["onnx", "transformers"] | None,
        Option("--format", help="Default: onnx for a classifier, and otherwise transformers."),
    ] = None,
    compact: Annotated[
        bool,
        Option("--compact", help="Distill a classifier into a far smaller and faster model."),
    ] = False,
    sources: Annotated[
        list[str] | None,
        Option(
            "--data",
            metavar="DATA",
            callback=flags.validate_data,
            help="The texts to distill on, or new texts to check an ONNX export on.",
        ),
    ] = None,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_columns: flags.LabelColumns = None,
    sheet: flags.Sheet = None,
    encoder: Annotated[
        str | None,
        Option("--encoder", metavar="HUB_ID|DIR", help="The static table for --compact."),
    ] = None,
    time: Annotated[
        str | None,
        Option(
            "--time",
            metavar="90s|10m|2h",
            help="How long --compact may run the original model. Default: 5m.",
        ),
    ] = None,
    int8: Annotated[
        bool, Option("--int8/--no-int8", help="Quantize the networks that pass the check.")
    ] = True,
    cascade: Annotated[
        bool,
        Option("--cascade/--no-cascade", help="Skip slow members when fast ones are confident."),
    ] = True,
    tolerance: Annotated[
        float | None,
        Option("--tolerance", metavar="0.002", help="The accuracy that the cascade may lose."),
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write a fast or a compact classifier, or a model for transformers."""
    from textlathe.export import request
    from textlathe.runtime.console import ProgressLogger

    request.validate_export_options(
        compact=compact,
        has_texts=bool(sources),
        onnx_options={
            "--format": export_format is not None,
            "--no-int8": not int8,
            "--no-cascade": not cascade,
            "--tolerance": tolerance is not None,
        },
        compact_options={
            "--label": bool(label_columns),
            "--encoder": encoder is not None,
            "--time": time is not None,
        },
    )
    columns = flags.build_columns(text_columns, pair_column, label_columns)
    if compact:
        from textlathe.export.compact.exporter import export_compact_model
        from textlathe.export.compact.reading import read_source_rows

        compact_result = export_compact_model(
            model_directory,
            output_directory,
            partial(read_source_rows, sources=sources or (), columns=columns, sheet=sheet),
            encoder=encoder,
            time=time,
            logger=ProgressLogger(),
        )
        if as_json:
            print(json.dumps(compact_result))
        else:
            print_compact_result(compact_result, output_directory)
        return

    if (export_format or request.choose_default_format(model_directory)) == "transformers":
        from textlathe.export.transformers.exporter import export_to_transformers

        description = export_to_transformers(model_directory, output_directory)
        if as_json:
            print(json.dumps({"written": description}))
        else:
            print(f"Wrote {description} to {output_directory}.")
        return

    from textlathe.export.onnx.exporter import export_onnx_model

    inputs = None
    if sources:
        inputs = request.read_parity_inputs(model_directory, sources, columns, sheet=sheet)
    result = export_onnx_model(
        model_directory,
        output_directory,
        texts=inputs,
        int8=int8,
        cascade=cascade,
        tolerance=tolerance,
        logger=ProgressLogger(),
    )
    if as_json:
        print(json.dumps(result))
    else:
        print_onnx_result(result, output_directory)
