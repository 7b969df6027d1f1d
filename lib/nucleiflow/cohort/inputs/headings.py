"""The headings of a sample sheet that nucleiflow reads, and those that were probably meant as one."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from nucleiflow.core.tables import parse_number

HEADINGS = {
    "path": ("path", "slide_path", "file_path", "filepath", "file", "file_name", "filename"),
    "slide": ("slide", "slide_name", "name"),
    "mpp": ("mpp",),
    "annotations": ("annotations", "annotation", "annotation_file", "annotations_file", "annotation_path"),
}
"""For each of our columns, the first of these that a sheet has is used."""

MEANINGS = {
    "path": "the slide's file",
    "slide": "the slide's name",
    "mpp": "the pixel size in micrometres",
    "annotations": "the file of annotations",
}

_UM = "um|microns?|micromet(?:er|re)s?"
_OF_SLIDE = "slides?|scans?|scanner|images?|wsi|svs"
_FILE = "files?|paths?|names?|location|full|to|geojson|json|xml|qupath|asap"
_SIZE = f"{_OF_SLIDE}|{_UM}|px|pixels?|per|in|x|y|level0|base|native|value|override"

# Each matches a whole heading without its spaces and signs, so `annotation_notes` is the user's own.
_NEAR_MISSES = {
    "path": rf"({_OF_SLIDE}|{_FILE})*(files?|paths?|location)({_OF_SLIDE}|{_FILE})*|images?|wsi|pth|paht",
    "slide": "slides|slides?names?|nameofslide|silde|sldie",
    "mpp": rf"({_SIZE})*(mpp|(px|pixel)(size|spacing|width)|({_UM})(per)?(px|pixel))({_SIZE})*"
    rf"|({_SIZE})*resolution(in)?({_UM})({_SIZE})*",
    "annotations": rf"({_OF_SLIDE}|{_FILE}|regions?|rois?)*annotations?({_FILE})*",
}
# These have other meanings too, so their cells decide.
_PERHAPS_MPP = rf"({_SIZE})*(resolution|spacing|scale|mmp|mppp|mp)({_SIZE})*"
_PERHAPS_ANNOTATIONS = rf"({_FILE})*(regions?|rois?|masks?|annots?|geojson|xml)({_FILE})*"
_ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml", ".png", ".tif", ".tiff")

_OFTEN_MISSPELT = ("annotation", "annotations", "slide", "slidename", "pixel", "pixelsize", "filename")
_MAX_HEADING_CHARACTERS = 40


def likely_meaning(heading: str, cells: Sequence[str] = ()) -> str | None:
    """Which of our columns a heading that is not ours was probably meant to be.

    Args:
        heading: As typed.
        cells: The values below it. They settle headings such as `resolution` and `roi`.

    Returns:
        A key of `HEADINGS`, or None for a column of the user's own.
    """
    if len(heading) > _MAX_HEADING_CHARACTERS:
        return None
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    letters = "".join(map(_respelt, re.findall(r"[^\W_]+", spaced)))
    for column, pattern in _NEAR_MISSES.items():
        if re.fullmatch(pattern, letters):
            return column
    if re.fullmatch(_PERHAPS_MPP, letters) and any(0.1 <= (parse_number(cell) or 0) < 1 for cell in cells):
        return "mpp"
    if re.fullmatch(_PERHAPS_ANNOTATIONS, letters) and any(
        cell.lower().endswith(_ANNOTATION_SUFFIXES) for cell in cells
    ):
        return "annotations"
    return None


def _respelt(word: str) -> str:
    # The cutoff allows one slip in a long word, and keeps `annotators` apart from `annotations`.
    return next(iter(get_close_matches(word, _OFTEN_MISSPELT, 1, cutoff=0.87)), word)
