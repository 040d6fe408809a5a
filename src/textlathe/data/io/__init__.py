"""Read and write tables, with one module for each format.

sources.open_tables is the entry point for reading, and writers.open_writer the one for writing.
pyarrow, calamine, xlsxwriter and datasets are imported only when their format is used.
"""
