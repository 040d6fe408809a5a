"""The options that shape a classifier's training rows, which `train` and `inspect` share."""

from typing import Annotated

from typer import Option

from textlathe.cli.flags import validate_data

GroupColumn = Annotated[
    str | None,
    Option(
        "--group-column",
        metavar="COL",
        help="Keep rows with the same value, such as a customer, on one side of every split.",
    ),
]
DateColumn = Annotated[
    str | None,
    Option("--date-column", metavar="COL", help="Validate and calibrate on the latest rows."),
]
WeightColumn = Annotated[
    str | None,
    Option("--weight-column", metavar="COL", help="The weight of each row. 0 excludes the row."),
]
CorrectionSources = Annotated[
    list[str] | None,
    Option(
        "--corrections",
        metavar="DATA",
        callback=validate_data,
        help="Rows whose labels replace those of the same text. Other texts are added.",
    ),
]
