"""Fills the templates. Everything that goes into a page is escaped."""

from pathlib import Path
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("nucleiflow.report"), autoescape=True)


def write_page(path: Path, template: str, **context: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(**context), encoding="utf-8")
