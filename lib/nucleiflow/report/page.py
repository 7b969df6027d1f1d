"""Fills the templates. Everything that goes into a page is escaped."""

import base64
import math
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from nucleiflow import __version__
from nucleiflow.core.files import write_text
from nucleiflow.report.privacy import file_name

THUMBNAIL = "thumbnail.webp"


def number(value: float | None) -> str:
    """`value` for reading: in full if whole or from 100 up, else to three digits. A dash if it is missing."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return (
        f"{value:,.0f}" if isinstance(value, int) or not 0 < abs(value) < 100 else f"{value:#.3g}".rstrip(".")
    )


def quoted(name: str) -> str:
    """A slide's `name` as one part of an address."""
    return quote(name, safe="", errors="surrogateescape")


def page_of(slide: str) -> str:
    """The address of the page of a `slide`, from the cohort's."""
    return f"slides/{quoted(slide)}/report.html"


def data_uri(image: bytes, kind: str) -> str:
    """The file `image` as text that a page can hold. `kind` is its format, such as png."""
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nucleiflow.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    number=number, file_name=file_name, quoted=quoted, page_of=page_of, shell_word=shlex.quote
)


def filled(template: str, **context: Any) -> str:
    """The named `template`, filled from `context`."""
    return _TEMPLATES.get_template(template).render(version=__version__, **context)


def write_page(path: Path, template: str, **context: Any) -> None:
    """Writes to `path` the named `template`, filled from `context`."""
    write_text(path, filled(template, **context))
