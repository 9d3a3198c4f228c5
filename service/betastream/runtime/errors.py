"""Failures that a user can act on."""


class UserError(Exception):
    """Its message is one line that names the cause and holds no secret. Commands print it and exit 1."""
