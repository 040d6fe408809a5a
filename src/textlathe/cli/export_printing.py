"""Print the results of `textlathe export`."""

from pathlib import Path

from textlathe.cli.printing import format_percent, print_table
from textlathe.export.results import BeforeAndAfter, CompactResult, ExportResult, ParityResult
from textlathe.tasks.objective_metrics import METRICS


def print_onnx_result(result: ExportResult, output_directory: Path) -> None:
    print()
    print_table(_build_member_table(result))
    print()
    print_table(_build_measurement_table(result))
    print()
    print(_format_parity(result["trial"]))
    print(f"Wrote the model to {output_directory}.")


def print_compact_result(result: CompactResult, output_directory: Path) -> None:
    rows = [
        ["", "original", "compact"],
        _format_size_row(result["bytes"]),
        _format_row("texts/s", result["texts_per_second"], ",.0f"),
    ]
    if scores := result["scores"]:
        title = f"{METRICS[scores['metric']].display_name} on {scores['rows']:,} new rows"
        rows.append(_format_row(title, scores, ".1%"))
    print()
    print_table(rows)
    print()
    for line in _describe_compact_accuracy(result):
        print(line)
    print(f"Wrote the model to {output_directory}.")


def _describe_compact_accuracy(result: CompactResult) -> list[str]:
    lines = []
    if agreement := result["agreement"]:
        lines.append(
            f"It agrees with the original on {agreement['fraction']:.1%} of "
            f"{agreement['rows']:,} texts that neither model trained on."
        )
    if scores := result["scores"]:
        loss = 100 * (scores["original"] - scores["exported"])
        verb = "gives up" if loss >= 0 else "gains"
        metric_name = METRICS[scores["metric"]].display_name
        return [*lines, f"It {verb} {abs(loss):.1f} points of {metric_name} on new, labeled rows."]
    lines.append(
        "The accuracy given up was not measured: the data has too few labeled rows that are new to "
        "the original. Measure it with `textlathe compare` on such rows."
    )
    if estimate := result["estimated_scores"]:
        lines.append(
            f"As an estimate, its {METRICS[estimate['metric']].display_name} is "
            f"{estimate['exported']:.1%} on {estimate['rows']:,} held-out rows when it is trained "
            "without the original, which knows those rows. The original had "
            f"{estimate['original']:.1%} on its own held-out rows."
        )
    return lines


def _build_member_table(result: ExportResult) -> list[list[str]]:
    reached_fractions = result["cascade"]["reached"] if result["cascade"] else {}
    rows = [["member", "saved as", "held-out rows scored"]]
    for name, member_format in result["members"].items():
        rows.append([name, member_format, format_percent(reached_fractions.get(name, 1))])
    return rows


def _build_measurement_table(result: ExportResult) -> list[list[str]]:
    rows = [["", "original", "exported"], _format_size_row(result["bytes"])]
    if parity := result["trial"]:
        rows.append(_format_row("texts/s", parity["texts_per_second"], ",.0f"))
    if cascade := result["cascade"]:
        metric_name = METRICS[cascade["metric"]].display_name
        title = f"{metric_name} on {cascade['rows']:,} held-out rows, before int8"
        # One more digit than usual, because the default tolerance is 0.2%.
        rows.append(_format_row(title, cascade["scores"], ".2%"))
    return rows


def _format_size_row(sizes: BeforeAndAfter[int]) -> list[str]:
    return ["MB", f"{sizes['original'] / 1e6:,.1f}", f"{sizes['exported'] / 1e6:,.1f}"]


def _format_row(title: str, values: BeforeAndAfter[float], format_spec: str) -> list[str]:
    return [title, format(values["original"], format_spec), format(values["exported"], format_spec)]


def _format_parity(parity: ParityResult | None) -> str:
    if parity is None:
        return "The model has no held-out scores. Pass --data to measure speed and agreement."
    agreement = f"agrees with the original on {parity['agreement']:.1%} of {parity['texts']:,}"
    if parity["synthetic"]:
        return (
            f"By an estimate from synthetic texts, it {agreement} held-out rows. Pass --data to "
            "measure speed and agreement on real texts."
        )
    return f"It {agreement} texts."
