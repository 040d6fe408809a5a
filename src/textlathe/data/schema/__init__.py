"""Determine which columns of a table hold the inputs and the labels, and parse the labels."""
