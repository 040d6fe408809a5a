"""Render self-contained HTML pages from the JSON results of runs and comparisons."""
