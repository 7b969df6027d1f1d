"""What every group of settings has in common."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict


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
