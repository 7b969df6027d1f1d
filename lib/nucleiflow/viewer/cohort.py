"""A folder of results, which a run may be changing: its slides, and which of its files may be served."""

import os
import re
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Published
from nucleiflow.cohort.records.registry import Record, Records, Registry
from nucleiflow.cohort.records.table import written_rows
from nucleiflow.cohort.study import neighbourhoods
from nucleiflow.cohort.study.record import Study
from nucleiflow.core.checksums import digest
from nucleiflow.core.spelling import in_natural_order
from nucleiflow.core.tables import as_text
from nucleiflow.drift import stain_type_of
from nucleiflow.errors import InputError
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings
from nucleiflow.viewer.learning import Subject, newest_model
from nucleiflow.viewer.marks import KINDS, find_file, marks_folder
from nucleiflow.viewer.slide import Extras, OpenSlide

_SLIDES_KEPT = 2
# The pages and tables that runs write. Whatever else users keep in the folder is their own business.
_SERVED = re.compile(
    r"report\.html|(cohort|patients|regions|comparisons)\.csv"
    r"|(slides|neighbourhoods)/[^/.][^/]*/(report\.html|provenance\.json|thumbnail\.webp|regions\.csv"
    r"|(nuclei|tissue_classes)\.(csv|parquet|geojson\.gz))"
)


class NoResultsError(InputError):
    """The slide is not in the cohort, or has no results at the moment."""


class _Listing(NamedTuple):
    slides: dict[str, dict[str, Any]]  # as the page has them
    records: dict[str, Record]
    settings: dict[str, Any]
    logs: set[str]  # as the cohort's page links to them


class Cohort:
    """Threads may share it.

    Args:
        root: The output folder.
        whole_scan: Whether to show slides' pixels that are far from any tissue.
    """

    def __init__(self, root: Path, whole_scan: bool = False) -> None:
        self.folder, self._whole_scan = OutputFolder(OutputFolder.existing(root).root.resolve()), whole_scan
        self.marks = marks_folder(self.folder.root)
        self._turn = threading.Lock()
        self._open: dict[str, tuple[tuple[Any, ...], OpenSlide]] = {}  # with its state; the latest last

    def described(self, known: str) -> dict[str, Any] | None:
        """Its name, a key for what the browser keeps, and its slides. None if that version is `known`."""
        root, slides = self.folder.root, list(self._listing().slides.values())
        cohort = {"name": root.name, "key": digest(str(root)), "slides": slides}
        return None if (version := digest(cohort)) == known else cohort | {"version": version}

    def names(self) -> list[str]:
        """Of the slides that have results."""
        return [name for name, slide in self._listing().slides.items() if slide["has_results"]]

    def version(self, name: str) -> str:
        """Changes when the slide of that `name` would look different."""
        return digest(str(self._state(name)))

    def marks_version(self) -> str:
        """Changes when any mark does."""
        return digest([_stamp(self.marks / kind) for kind in KINDS])

    def slide(self, name: str) -> OpenSlide:
        """The slide of that `name` as it is now. Raises NoResultsError if it has no results."""
        with self._turn:
            state = self._state(name)
            earlier, slide = self._open.pop(name, (None, None))
            if not slide or earlier != state:
                del slide  # Its memory is wanted for the new one.
                slide = self._opened(name, *state[:2])
            self._open = dict([*self._open.items(), (name, (state, slide))][-_SLIDES_KEPT:])
            return slide

    def served_file(self, relative: str) -> Path | None:
        """The page, table, figure or log at that `relative` path, if it may be served."""
        path = self.folder.root / relative
        is_ours = (
            _SERVED.fullmatch(relative)
            or relative in self._listing().logs
            or relative in (Study.read(self.folder.study) or Study()).files
        )
        return path if is_ours and "\0" not in relative and _is_plain_file(path) else None

    def training_arguments(self, subject: Subject, like: str) -> list[str | Path]:
        """What learns from the marks of that `subject`, on all slides that are stained `like` this one."""
        files = {name: find_file(self.marks, subject, name) for name in self.names()}
        stain = self._listing().slides[like]["stain_type"]
        marked = {
            name: path
            for name, (path, features) in files.items()
            if features and self._listing().slides[name]["stain_type"] == stain
        }
        if not marked:
            raise InputError("There are no marks to learn from. Mark two classes or more first.")
        if subject == "nuclei":
            return ["train", "types", self.folder.root, *marked.values()]
        arguments: list[str | Path] = ["tissue", "train", "--mpp", str(self.slide(like).grid.mpp_x)]
        for name, path in marked.items():
            arguments += [self.slide(name).scan().path, "--annotations", path]
        return arguments

    def _state(self, name: str) -> tuple[Any, ...]:
        """All that an open slide depends on, starting with its models."""
        provenance, listing = self.folder.slides / name / PROVENANCE, self._listing()
        if name not in listing.slides or not provenance.exists():
            raise NoResultsError(f"{name} has no results in this cohort.")
        if not _is_plain_file(provenance):
            raise NoResultsError(
                f"The results of {name} lie behind a link, which the viewer does not follow."
            )
        files = [provenance, self.folder.root / neighbourhoods.FOLDER / name / neighbourhoods.SUMS]
        files += [listing.records[name].path] if name in listing.records else []
        models = newest_model(self.marks, "nuclei"), newest_model(self.marks, "tissue")
        return *models, *files, *map(_stamp, files)

    def _opened(self, name: str, type_model: Path | None, tissue_model: Path | None) -> OpenSlide:
        results, listing = self.folder.slides / name, self._listing()
        if not (published := Published.of(results)):
            raise InputError(f"The results of {name} are damaged. Run `nucleiflow verify` on them.")
        if link := next((path for path in results.iterdir() if path.is_symlink()), None):
            raise InputError(f"{link} is a link, which the viewer does not follow. Put the file there.")
        beside = self.folder.root / neighbourhoods.FOLDER / name / "nuclei.parquet"
        settings = NeighbourhoodSettings.model_validate(listing.settings.get("neighbourhoods", {}))
        fits = _is_plain_file(beside) and neighbourhoods.Neighbourhoods.current(
            beside.parent, published, settings
        )
        extras = Extras([beside] if fits else [], type_model, tissue_model)
        record = listing.records.get(name) or Record(**published.slide.model_dump())
        return OpenSlide(results, published, record, extras, self.marks, self._whole_scan)

    def _listing(self) -> _Listing:
        folder = self.folder
        return _listed(folder, *map(_stamp, (folder.slides, folder.registry, folder.table)))


@lru_cache(1)
def _listed(folder: OutputFolder, *_: object) -> _Listing:
    registry = Registry.read(folder.registry) or Records.read(folder.first_registry)
    records = {record.name: record for record in registry.records} if registry else {}
    rows = {row.get("slide"): row for row in written_rows(folder.table)}
    published = {path.parent.name for path in folder.slides.glob(f"[!.]*/{PROVENANCE}")}
    slides = {}
    for name in sorted(
        published | records.keys(), key=lambda name: (in_natural_order(name.casefold()), name)
    ):
        row = rows.get(as_text(name), {})
        slides[name] = {
            "name": name,
            "has_results": name in published,
            "has_failed": row.get("status") == "failed",
            "stain_type": stain_type_of(row),
        }
    settings = registry.settings if isinstance(registry, Registry) else {}
    return _Listing(slides, records, settings, {f"{folder.logs.name}/{name}.log" for name in slides})


def _is_plain_file(path: Path) -> bool:
    """A link, at any step of the way, could lead out of the results."""
    return os.path.isfile(path) and path.resolve() == path  # noqa: PTH113


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
