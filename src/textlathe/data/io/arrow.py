"""Convert Arrow record batches, from Parquet or the hub, to rows of Python values."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from textlathe.data.io.cells import Cell


def iterate_rows(batches: Iterable[pa.RecordBatch], warnings: list[str]) -> Iterator[list[Cell]]:
    """Yield the rows of batches, and append to warnings if a column loses precision."""
    for batch in batches:
        columns = [
            _convert_column(column, name, warnings)
            for name, column in zip(batch.column_names, batch.columns, strict=True)
        ]
        yield from map(list, zip(*columns, strict=True))


def _convert_column(column: pa.Array, name: str, warnings: list[str]) -> list[Cell]:
    try:
        return list(column.to_pylist())
    except ValueError:  # pyarrow needs pandas for nanoseconds, which datetime cannot hold
        cells = column.cast(_replace_nanoseconds(column.type), safe=False).to_pylist()
    warning = f"Times in column {name!r} are truncated to microseconds, as pandas is not installed."
    if warning not in warnings:
        warnings.append(warning)
    return list(cells)


def _replace_nanoseconds(data_type: pa.DataType) -> pa.DataType:
    """Return data_type with microseconds instead of nanoseconds, at any depth."""
    if pa.types.is_timestamp(data_type) and data_type.unit == "ns":
        return pa.timestamp("us", data_type.tz)
    if data_type == pa.time64("ns"):
        return pa.time64("us")
    if data_type == pa.duration("ns"):
        return pa.duration("us")
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_replace_nanoseconds(field.type)) for field in data_type])
    if pa.types.is_map(data_type):
        key_type = _replace_nanoseconds(data_type.key_type)
        return pa.map_(key_type, _replace_nanoseconds(data_type.item_type))
    if pa.types.is_dictionary(data_type):
        return _replace_nanoseconds(data_type.value_type)
    if hasattr(data_type, "value_field"):  # all list types
        return pa.large_list(_replace_nanoseconds(data_type.value_type))
    return data_type
