"""`textlathe inspect`, and the tables that it shares with other commands."""

import json

from textlathe.cli.printing import print_table


def test_inspect_counts_rows_labels_and_columns(run_cli, write_csv):
    path = write_csv("data.csv", ["Text", "Label"], ["a b", "", "c", "d"], ["NA", "01", "", "NA"])
    summary = json.loads(run_cli("inspect", path, "--json").out)
    assert summary["labels"] == {"NA": 2, "01": 1}
    assert (summary["rows"], summary["unlabelled"], summary["empty"]) == (3, 1, 1)
    assert summary["columns"] == {"text": ["Text"], "pair": None, "label": ["Label"]}


def test_table_cells_are_literal_and_never_wrapped(capsys):
    labels = ["[bold]x[/bold]", "[/x]", ":smile:", "long " * 80 + "label"]
    print_table([[label, "1"] for label in labels])
    expected_lines = [f"  {label:<405}  1" for label in labels]
    assert capsys.readouterr().out.splitlines() == expected_lines


def test_table_aligns_wide_characters(capsys):
    print_table([["スポーツ", "1"], ["news", "20"]])
    assert capsys.readouterr().out.splitlines() == ["  スポーツ   1", "  news      20"]
