"""The public function that exports a classifier, to ONNX or as a compact model."""

from functools import partial
from pathlib import Path

from textlathe.export.request import validate_export_options
from textlathe.export.results import CompactResult, ExportResult
from textlathe.runtime.console import ProgressLogger
from textlathe.storage.layout import StrPath


def export_model(
    directory: StrPath,
    out: StrPath,
    *,
    texts: object = None,
    int8: bool = True,
    cascade: bool = True,
    tolerance: float | None = None,
    compact: bool = False,
    labels: object = None,
    encoder: str | None = None,
    time: str | float | None = None,
    verbose: bool = True,
) -> ExportResult | CompactResult:
    """Write a version of a classifier that predicts faster on a CPU.

    `load` opens the export like any model directory. It has no recipe, metrics or report.

    Args:
        directory: The model directory of a trained classifier.
        out: The output directory, which must be new or empty.
        texts: At least 100 texts, in any form that `predict` takes. With compact, they are
            required, and the compact model is trained on them. Otherwise they should be new to the
            model: the first 2,000 calibrate int8 and measure agreement and throughput. By default,
            synthetic texts with the lengths of the model's validation rows are used.
        int8: Quantize each network, unless that raises the expected loss of accuracy above 0.001.
        cascade: Run the members in stages, so that the expensive ones score only the rows on which
            the cheap ones are not confident. This needs several members and 300 validation rows.
        tolerance: How much of the training metric the cascade may lose, from 0 to 0.1. By default
            that is 0.002, or up to 0.005 where the larger loss makes the export much faster.
        compact: Distill a classifier of single texts into a model of static embeddings.
        labels: With compact, the label of each of texts, in any form that `fit` takes. None stands
            for a missing label.
        encoder: With compact, the hub name or directory of the static embedding table to start
            from. The default depends on the language of texts.
        time: With compact, the most time for scoring texts with the original model, such as "90s".
            The default is 5 minutes.
        verbose: Print progress and warnings to standard error.

    Returns:
        What `textlathe export --json` prints: `members` (the format of each), `bytes` (the sizes
        of both models), `cascade` (its metric and how many rows reach each member, or None),
        `trial` (agreement and throughput, or None) and `notes` (the warnings). With compact, the
        keys are `encoder`, `texts`, `variants`, `bytes`, `texts_per_second`, `scores`,
        `estimated_scores`, `agreement` and `notes`.

    Raises:
        InputError: `directory` is not a trained classifier, `out` is not empty, `texts` has under
            100 rows, an option is out of range or does not apply, a network cannot be converted
            to ONNX, or compact is requested for a classifier of pairs.
    """
    validate_export_options(
        compact=compact,
        has_texts=texts is not None,
        onnx_options={
            "int8": not int8,
            "cascade": not cascade,
            "tolerance": tolerance is not None,
        },
        compact_options={
            "labels": labels is not None,
            "encoder": encoder is not None,
            "time": time is not None,
        },
    )
    logger = ProgressLogger(verbose)
    if compact:
        from textlathe.export.compact.exporter import export_compact_model
        from textlathe.export.compact.reading import convert_source_rows

        read_rows = partial(convert_source_rows, texts=texts, labels=labels)
        return export_compact_model(
            Path(directory), Path(out), read_rows, encoder=encoder, time=time, logger=logger
        )

    from textlathe.export.onnx.exporter import export_onnx_model

    return export_onnx_model(
        Path(directory),
        Path(out),
        texts=texts,
        int8=int8,
        cascade=cascade,
        tolerance=tolerance,
        logger=logger,
    )
