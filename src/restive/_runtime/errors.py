"""The error raised for bad input."""


class InputError(ValueError):
    """Input that cannot be used. The message names the place, the cause and the cure."""

    __module__ = "restive"
