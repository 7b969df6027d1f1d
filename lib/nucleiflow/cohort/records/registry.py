"""Every slide that the cohort has had, under the name that it was first given."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from nucleiflow.cohort.records.stored import Stored
from nucleiflow.workflow.stages import Recipe


class Setback(BaseModel):
    """Why a slide has no results."""

    status: Literal["failed", "waiting"]
    reason: str


class Source(BaseModel):
    """A slide and what its sheet says of it."""

    name: str
    """Of its row and its folder of results."""
    identity: str
    is_named: bool = False
    path: Path
    size: int = 0
    arrived: str = ""
    sheet_mpp: float | None = None
    annotations: Path | None = None
    annotations_sha256: str | None = None
    columns: dict[str, str] = {}

    @property
    def inputs(self) -> list[Any]:
        """What decides its results, beside its own content and the settings."""
        return [self.sheet_mpp, self.annotations_sha256]


class Record(Source):
    signature: str = ""
    """Of the content that its results and checkpoints were made from."""
    is_archived: bool = False
    """No longer among the inputs. Its results stay in the cohort."""
    held: Setback | None = None
    """Set when the planner does not admit it."""


class Registry(Stored):
    run: str
    recipe: Recipe
    records: list[Record]
    """In the order of arrival."""
