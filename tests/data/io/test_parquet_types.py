"""Parquet column types that Python's own types cannot represent."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

# This needs its own process, because pyarrow caches whether pandas can be imported.
READ_WITHOUT_PANDAS = """
import sys

class PandasBlocker:
    def find_spec(self, name, path, target=None):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, PandasBlocker())
from textlathe.data.io.cells import format_cell
from textlathe.data.schema.columns import Columns
from textlathe.data.prediction_input import open_prediction_input

for rows, _ in open_prediction_input([sys.argv[1]], Columns(("text",))):
    print(*map(format_cell, rows[0]), sep="\\n")
"""


def test_nanosecond_columns_are_read_without_pandas(tmp_path):
    timestamp = pa.timestamp("ns")
    columns = {
        "text": ["hello"],
        "created": pa.array([1001], pa.timestamp("ns", "UTC")),
        "time": pa.array([1001], pa.time64("ns")),
        "delay": pa.array([1001], pa.duration("ns")),
        "events": pa.array([[{"at": 1001}]], pa.list_(pa.struct([("at", timestamp)]))),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    command = [sys.executable, "-c", READ_WITHOUT_PANDAS, tmp_path / "a.parquet"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == [
        "hello",
        "1970-01-01 00:00:00.000001+00:00",
        "00:00:00.000001",
        "0:00:00.000001",
        '[{"at": "1970-01-01 00:00:00.000001"}]',
    ]
    assert "'created' are truncated to microseconds" in result.stderr
