"""Why an intact file of annotations cannot be used."""


class RefusedError(Exception):
    """The message gives the cause and the remedy. The file's name is put before it."""


def unknown_shape(shape: str, kind: str | None) -> RefusedError:
    """The error for a `shape`, described as the user can find it, whose `kind` is not understood."""
    return RefusedError(
        f"{shape} is of the kind '{kind or ''}', which is not understood. "
        "Delete it, or draw it again as a closed freehand outline."
    )
