"""Which slide of a folder of results each file of marks belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from nucleiflow.cell_types.names import one_spelling
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Records, Registry
from nucleiflow.errors import InputError
from nucleiflow.settings.study import StudySettings
from nucleiflow.slides.annotations.marks import MARK_SUFFIXES, Mark, read_marks
from nucleiflow.slides.formats import slide_stem
from nucleiflow.training.cell_types.examples import patient_in
from nucleiflow.training.cell_types.linking import Ledger

_SLIDES_LISTED = 8


class FinishedSlide(NamedTuple):
    folder: Path
    file: Path  # the slide itself, which is not opened
    patient: str

    @property
    def name(self) -> str:
        return self.folder.name


def finished_slides(results: Path) -> list[FinishedSlide]:
    """The slides that have results in an output folder, or the one whose own folder `results` is."""
    if (results / "nuclei.parquet").exists():
        return [FinishedSlide(results.resolve(), Path(results.resolve().name), "")]
    folder = OutputFolder.existing(results)
    registry = Registry.read(folder.registry) or Records.read(folder.first_registry)
    records = {record.name: record for record in registry.records} if registry else {}
    study = StudySettings(**registry.settings.get("study", {}) if isinstance(registry, Registry) else {})
    if not (names := folder.published()):
        raise InputError(f"{results} has no finished slide. Complete `nucleiflow run` first.")
    return [
        FinishedSlide(folder.slides / name, records[name].path, patient_in(records[name].columns, study))
        if name in records
        else FinishedSlide(folder.slides / name, Path(name), "")
        for name in names
    ]


def marks_by_slide(
    given: Sequence[str], slides: Sequence[FinishedSlide], renames: Mapping[str, str], ledger: Ledger
) -> dict[FinishedSlide, dict[Path, list[Mark]]]:
    """Reads marks, and sorts them by slide and then by file.

    Args:
        given: Each a file, a folder of files, or SLIDE=FILE.
        slides: Those that have results.
        renames: New names for types, by the old ones in `casefold`.
        ledger: Takes a count of whatever else the files hold.
    """
    owned: dict[tuple[FinishedSlide, Path], list[Mark]] = defaultdict(list)
    for path, stated in sorted({pair for text in given for pair in _files(text)}):
        read = read_marks(path)
        ledger.left_out += read.left_out
        owners = {mark.slide: mark for mark in reversed(read.marks)}
        chosen = {
            owner: _named(stated or owner, slides, path if stated else first.source)
            if stated or owner
            else _slide_of_file(path, slides)
            for owner, first in owners.items()
        }
        for mark in read.marks:
            owned[chosen[mark.slide], path].append(mark)
    spellings = one_spelling((mark.type_name for marks in owned.values() for mark in marks), renames)
    sorted_marks: dict[FinishedSlide, dict[Path, list[Mark]]] = defaultdict(dict)
    for (slide, path), marks in sorted(owned.items()):
        sorted_marks[slide][path] = [mark._replace(type_name=spellings[mark.type_name]) for mark in marks]
    return sorted_marks


def _files(text: str) -> Iterator[tuple[Path, str]]:
    """Each with the name of its slide, if that is stated."""
    slide, _, file = text.partition("=")
    if Path(text).is_dir():
        files = [path for path in Path(text).glob("[!.~]*") if path.suffix.lower() in MARK_SUFFIXES]
        if not files:
            raise InputError(f"{text} holds no file of marks ({', '.join(MARK_SUFFIXES)}). Name the files.")
        yield from ((path, "") for path in files)
    elif Path(text).exists():
        yield Path(text), ""
    elif slide and file and Path(file).expanduser().exists():
        yield Path(file).expanduser(), slide
    else:
        raise InputError(f"{text} does not exist. Give a file of marks, a folder of them, or SLIDE=FILE.")


def _named(name: str, slides: Sequence[FinishedSlide], source: object) -> FinishedSlide:
    file = Path(PureWindowsPath(name).name)
    matches = (
        [slide for slide in slides if _folded(slide.name) == _folded(name)]
        or [slide for slide in slides if _folded(slide.file.name) == _folded(file.name)]
        or [slide for slide in slides if _folded(slide_stem(slide.file)) == _folded(slide_stem(file))]
    )
    if len(matches) != 1:
        raise InputError(
            f"{source}: {name!r} is not one of the finished slides ({_listed(slides)}). "
            "Correct the name, or run that slide first."
        )
    return matches[0]


def _slide_of_file(path: Path, slides: Sequence[FinishedSlide]) -> FinishedSlide:
    """The one with the longest name that begins the file's, as in QuPath's `NAME.svs-points.tsv`."""

    text = _folded(path.name)
    beginnings = {text[: mark.start()] for mark in re.finditer(r"[\W_]", text)}

    def length(name: str) -> int:
        return len(name) if _folded(name) in beginnings else 0

    # A slide's own name counts for more, since it may be the name of another's file.
    fits = [
        max(2 * length(s.name) + 1, 2 * length(s.file.name), 2 * length(slide_stem(s.file))) for s in slides
    ]
    if fits.count(max(fits)) > 1:
        raise InputError(
            f"{path} is not named after one of the finished slides ({_listed(slides)}). "
            f"Rename it, or give it as SLIDE={path}"
        )
    return slides[fits.index(max(fits))]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listed(slides: Sequence[FinishedSlide]) -> str:
    return ", ".join(
        [slide.name for slide in slides[:_SLIDES_LISTED]] + ["..."] * (len(slides) > _SLIDES_LISTED)
    )
