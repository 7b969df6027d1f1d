"""study.json, and whether a cohort has a study at all. This loads no numerical library."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.core.checksums import file_sha256
from nucleiflow.core.files import written_whole
from nucleiflow.core.tables import find_column
from nucleiflow.settings.study import StudySettings

_OWN_FILE = r"^(\w+\.csv|figures(/[^/.][^/]*)+)$"  # The next run removes what the record lists.


class Chart(BaseModel):
    """The figures of one column of the sheet, for the cohort's page."""

    column: str
    """Empty if there are no groups."""
    heading: str
    figures: dict[str, str]
    """The title of each, by the path of its SVG within the output folder."""


class Study(Stored):
    """What the study has written. It is written last."""

    files: dict[Annotated[str, Field(pattern=_OWN_FILE)], str] = Field(default_factory=dict)
    """The SHA-256 of each, by its path within the output folder."""
    has_patients: bool = False
    charts: list[Chart] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    errors: list[str] = Field(default_factory=list)


class StudyWriter:
    def __init__(self, folder: OutputFolder) -> None:
        """Starts a new `study` in `folder`, in place of the last."""
        clear_study(folder)
        self.folder, self.study = folder, Study()

    def put(self, path: Path, content: bytes | str) -> str:
        """Writes `content` to `path`, and returns its recorded name. A user's file there is set aside."""
        data, name = (
            content.encode() if isinstance(content, str) else content,
            path.relative_to(self.folder.root).as_posix(),
        )
        if path.exists() and path.read_bytes() != data:
            self.study.notes.append(f"The {name} that was there is now {self.folder.set_file_aside(path)}.")
        with written_whole(path) as partial:
            partial.write_bytes(data)
        self.study.files[name] = file_sha256(path)
        return name


def patient_headings(settings: StudySettings) -> list[str]:
    """What the column of patients may be called under `settings`."""
    return [settings.patient_column] if settings.patient_column else ["patient", "patient_id"]


def patient_column(settings: StudySettings, columns: Iterable[str]) -> str | None:
    """Which of a sheet's `columns`, if any, names the patients under `settings`."""
    known = ["slide", *columns]
    return next(filter(None, (find_column(name, known) for name in patient_headings(settings))), None)


def wants_patients(registry: Registry) -> bool:
    """Whether the sheet or the settings in `registry` speak of patients."""
    settings = StudySettings(**registry.settings["study"])
    columns = {column for record in registry.records for column, cell in record.columns.items() if cell}
    is_asked = settings != StudySettings(region_classes=settings.region_classes)
    return is_asked or bool(patient_column(settings, columns))


def wants_study(registry: Registry) -> bool:
    """Whether the cohort of `registry` has patients or regions."""
    has_regions = any(record.annotations for record in registry.records)
    return has_regions or bool(registry.settings["study"]["region_classes"]) or wants_patients(registry)


def clear_study(folder: OutputFolder) -> None:
    """Removes the study's files from `folder`. One that has been altered is the user's, and is set aside."""
    for name, sha256 in (Study.read(folder.study) or Study()).files.items():
        if (path := folder.root / name).is_file() and file_sha256(path) != sha256:
            folder.set_file_aside(path)
        path.unlink(missing_ok=True)
        for parent in path.parents:
            if parent.is_relative_to(folder.figures) and parent.is_dir() and not any(parent.iterdir()):
                parent.rmdir()
    folder.study.unlink(missing_ok=True)
