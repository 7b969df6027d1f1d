"""Failures that users can mend. Each message names the file, the cause and the remedy."""


class InputError(ValueError):
    """A wrong call, setting or file. Commands print it and exit with status 2."""


class SlideError(InputError):
    """One slide cannot be analysed as it is, so a retry would fail too. The other slides go on."""


def cannot_read(error: OSError | InputError) -> str:
    """The message for an `error` in opening one of the user's files."""
    if isinstance(error, InputError):
        return str(error)
    return f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
