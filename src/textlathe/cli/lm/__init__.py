"""The `textlathe lm` commands."""
