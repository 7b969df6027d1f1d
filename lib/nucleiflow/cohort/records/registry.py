"""registry.json: the slides of the cohort, and what was last asked of each."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.records.stored import Stored


class Setback(BaseModel):
    """Why a slide is not done."""

    status: Literal["failed", "waiting"] = "failed"
    reason: str


class Origin(BaseModel):
    """A slide, and those of its sheet's values that decide its results."""

    name: str
    """Of its row and its folder of results."""
    identity: str
    is_named: bool = False
    path: Path
    size: int = 0
    arrived: str = ""
    content_key: str = ""
    """Stands for its content: the signature that the file had when that content was first seen."""
    sheet_mpp: float | None = None
    setting_mpp: float | None = None
    """The `mpp` setting. It stays as it was for a slide that turned out not to need it."""
    annotations: Path | None = None
    annotations_sha256: str | None = None

    @property
    def inputs(self) -> list[Any]:
        """What decides its results, beside the fingerprint."""
        return [self.content_key, self.sheet_mpp, self.setting_mpp, self.annotations_sha256]


class Record(Origin):
    work_id: str = ""
    """Names its working folder, in characters that are safe in a Snakemake wildcard."""
    found_at: Path | None = None
    signature: str = ""
    """Where its content was last seen, and what the file system said of it there."""
    former_name: str | None = None
    """Where its results lie after a sheet has renamed it, until they are published under the new name."""
    sheet: Path | None = None
    columns: dict[str, str] = {}
    is_archived: bool = False
    """No longer among the inputs. Its results stay in the cohort."""
    held: Setback | None = None
    """Set when it is not admitted."""


class Records(Stored):
    """The part of the registry that every format has."""

    records: list[Record]
    """In the order of arrival."""


class Registry(Records):
    settings: dict[str, Any]
    fingerprint: Fingerprint
