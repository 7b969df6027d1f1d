"""What every group of settings has in common."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _from_one_text(names: Any) -> Any:
    if isinstance(names, str | int):
        return [name.strip() for name in str(names).split(",") if name.strip()]
    return names or ()


Names = Annotated[tuple[str, ...], BeforeValidator(_from_one_text)]
"""A list, which may also be given as one text with commas."""


@dataclass(frozen=True)
class Affects:
    """Annotates a setting, or a section for all its settings, with what a change reruns."""

    stage: str | None
    """The first stage that reads it, or None if no slide's files depend on it."""
    numbers: bool = True
    """Whether it can change a slide's numbers. Slides that differ in such a setting are not pooled."""


class Section(BaseModel):
    """Declare each setting once, with its default and range; the docstring below it is its meaning."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
