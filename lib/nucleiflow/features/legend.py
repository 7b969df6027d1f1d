"""The cell types of a slide's results: their names, colours and columns. This loads no numerical library."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nucleiflow.core.checksums import digest

LEGEND = "cell_type_legend"
"""Its key in a slide's summary and in the metadata of nuclei.parquet. It is no column of cohort.csv."""


class CellType(NamedTuple):
    """One type, as the outputs show it."""

    name: str
    colour: tuple[int, int, int]
    prefix: str
    """Its columns in cohort.csv and regions.csv start with this and an underscore."""

    @property
    def css(self) -> str:
        return f"rgb{self.colour}"


POSITIVITY = CellType("Negative", (30, 110, 255), "negative"), CellType("Positive", (235, 40, 40), "positive")
"""How the nuclei of an immunostain are shown, by `dab_positive`."""


def legend_for(names: Sequence[str], colours: Sequence[tuple[int, int, int]]) -> list[CellType]:
    """The types of a model with these distinct `names` and their RGB `colours`.

    Names that differ only in case or punctuation are told apart by their hashes, whatever their order.
    """
    words = [in_plain_words(name) for name in names]
    uses = Counter(words)
    stems = [
        plain if plain == name or (plain and uses[plain] == 1) else f"{plain}_{digest(name)[:6]}".lstrip("_")
        for name, plain in zip(names, words, strict=True)
    ]
    return list(map(CellType, names, colours, (f"type_{stem}" for stem in stems)))


def legend_as_json(legend: Sequence[CellType]) -> dict[str, Any]:
    """What a summary or a file's metadata gains by this `legend`: nothing if it is empty."""
    return {LEGEND: [one._asdict() for one in legend]} if legend else {}


def legend_in(record: Mapping[str, Any]) -> list[CellType]:
    """The types that `legend_as_json` put in a `record`, if any."""
    return [CellType(one["name"], tuple(one["colour"]), one["prefix"]) for one in record.get(LEGEND, ())]


def in_plain_words(name: str) -> str:
    """`CD8+ T cell` gives `cd8_pos_t_cell`."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("+", " pos ")
    text = re.sub(r"(?<=\w)[-\N{MINUS SIGN}](?!\w)", " neg ", text)
    # The unit marks where a type's name ends and a tissue class's begins.
    return "_".join(re.findall(r"[^\W_]+", text)).replace("per_mm2", "permm2")
