"""The type of each nucleus."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from nucleiflow.settings.section import Section


class TypeSettings(Section):
    model: Literal["builtin"] | Path | None = Field(None, union_mode="left_to_right")
    """`builtin` (epithelial, lymphocyte and stromal; trained mostly on breast), or a file from
    `nucleiflow train types`. Without one, nuclei have no type. A change reruns no segmentation."""

    @model_validator(mode="before")
    @classmethod
    def _is_a_group(cls, values: Any) -> Any:
        if isinstance(values, str):
            raise ValueError("this is a group of settings; did you mean types.model?")
        return values

    @field_validator("model", mode="before")
    @classmethod
    def _in_any_spelling(cls, model: Any) -> Any:
        if model is not None and not isinstance(model, str | Path):
            raise ValueError("give builtin, a file from `nucleiflow train types`, or null for no types")
        return "builtin" if isinstance(model, str) and model.lower() in ("builtin", "built-in") else model
