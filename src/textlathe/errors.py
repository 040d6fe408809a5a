"""The exception for errors that the user can correct."""

RESTART_HINT = "To restart from the beginning, pass --overwrite instead of --resume."


class InputError(ValueError):
    """Invalid input or usage. The message names the cause and, if there is one, the fix."""
