"""Pairs the slides on a command line with their files from QuPath."""

from collections.abc import Sequence
from pathlib import Path

from nucleiflow.errors import InputError
from nucleiflow.slides.formats import slide_stem


def annotation_files(slides: Sequence[Path], given: Sequence[Path]) -> Sequence[Path]:
    """A file for each of `slides`: those `given` with --annotations, or else the GeoJSON beside each."""
    files = given or [_beside(slide) for slide in slides]
    if len(files) != len(slides):
        raise InputError(f"Give --annotations once for each of the {len(slides)} slides, in the same order.")
    return files


def _beside(slide: Path) -> Path:
    for ending in (".geojson", ".geojson.gz", ".geojson.zip"):
        for stem in (slide_stem(slide), slide.name):
            if slide.with_name(stem + ending).is_file():
                return slide.with_name(stem + ending)
    raise InputError(
        f"{slide} has no {slide_stem(slide)}.geojson beside it. Name its file with --annotations."
    )
