"""Whether an error in reading a slide is the file's fault."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

# Trouble with the machine, not with the file: a retry may succeed.
_PASSING_ERRORS = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
# These may fail in any way on broken bytes.
_PARSERS = {"PIL", "imagecodecs", "openslide", "pylibCZIrw", "simplejpeg", "tifffile", "xml", "zarr"}


class BrokenFileError(Exception):
    """Our own code found the file broken."""


class VariantError(Exception):
    """The file may be intact, but uses a part of its format that cannot be read."""


def is_damage(error: Exception) -> bool:
    """Whether `error` shows a broken file, rather than a bug, a broken installation or a passing fault."""
    # tifffile reports a codec that it could not import as a ValueError.
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ImportError | NameError | MemoryError):
            return False
        cause = cause.__cause__
    if isinstance(error, OSError):
        return error.errno not in _PASSING_ERRORS
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [type(error).__module__, *(frame.f_globals.get("__name__", "") for frame in frames)]
    return isinstance(error, BrokenFileError) or any(name.partition(".")[0] in _PARSERS for name in modules)


@contextmanager
def unchecked_fields() -> Iterator[None]:
    """For the few lines that take values from a header, where any may be missing or of the wrong type."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise BrokenFileError(f"a field is missing or malformed: {error}") from error
