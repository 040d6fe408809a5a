"""The `textlathe inspect` command."""

import json
from dataclasses import asdict

from textlathe.cli import flags, training_flags
from textlathe.cli.printing import print_table


def run_inspect(
    sources: flags.DataSources,
    text_columns: flags.TextColumns = None,
    pair_column: flags.PairColumn = None,
    label_columns: flags.LabelColumns = None,
    group_column: training_flags.GroupColumn = None,
    date_column: training_flags.DateColumn = None,
    weight_column: training_flags.WeightColumn = None,
    correction_sources: training_flags.CorrectionSources = None,
    sheet: flags.Sheet = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show the rows, labels and columns that train would read."""
    from textlathe.data.corrections.reading import read_corrections
    from textlathe.data.dataset_reading import read_dataset
    from textlathe.data.diagnostics import warn_data_issues
    from textlathe.data.schema.columns import build_auxiliary_columns
    from textlathe.data.training_data import prepare_training_data

    columns = flags.build_columns(text_columns, pair_column, label_columns)
    auxiliary_columns = build_auxiliary_columns(
        group=group_column, date=date_column, weight=weight_column
    )
    data_issues: list[str] = []
    dataset = read_dataset(sources, columns, sheet=sheet, auxiliary_columns=auxiliary_columns)
    corrections = read_corrections(correction_sources or (), dataset, sheet=sheet)
    dataset, _ = prepare_training_data(dataset, data_issues.append, corrections=corrections)
    label_counts = dataset.count_labels()
    warn_data_issues(dataset, data_issues.append)
    suggestions = dataset.suggested_columns
    if as_json:
        summary = {
            "rows": len(dataset.targets),
            "labels": label_counts,
            "columns": dataset.columns.to_dict(),
            "available_columns": dataset.available_columns,
            "unlabelled": dataset.unlabeled_row_count,
            "empty": dataset.empty_row_count,
            "notes": dataset.warnings + data_issues,
            "suggested_columns": {item.role: item.name for item in suggestions},
            "corrections": dataset.correction_counts and asdict(dataset.correction_counts),
        }
        print(json.dumps(summary))
    else:  # The reader has already printed dataset.warnings.
        summaries = [source.format_summary() for source in (*corrections, dataset)]
        advice = [item.format_advice(item.format_flag()) for item in suggestions]
        print("\n".join(summaries + data_issues + advice))
        print_table([[label, f"{count:,}"] for label, count in label_counts.items()])
