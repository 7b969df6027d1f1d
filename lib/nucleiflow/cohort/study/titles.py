"""Which measures get a figure, and what their axes say."""

import re
from collections.abc import Sequence

from nucleiflow.features.catalogue import ANY_COLUMN
from nucleiflow.features.legend import CellType

_MAIN = re.compile(
    "positive_percent|h_score|hotspot_positive_percent|nuclei_per_mm2|area_um2_(median|cv)|circularity_median"
    "|class_(?!unknown_).+_percent|type_.+_percent"
    "|type_epithelial_area_um2_cv|lymphocytes_per_mm2_in_(epithelium|stroma)"
)
_TITLES = {
    "positive_percent": "Positive nuclei (%)",
    "hotspot_positive_percent": "Positive nuclei in the hotspot (%)",
    "h_score": "H-score",
}
_FEATURES = {"area_um2": "nuclear area"}
_STATISTICS = {
    "median": "median",
    "mean": "mean",
    "sd": "SD of",
    "cv": "CV of",
    "iqr": "IQR of",
    "p90": "90th percentile of",
}


def is_main(measure: str) -> bool:
    """Whether `measure` gets a figure by default."""
    return bool(_MAIN.fullmatch(measure))


def title_of(measure: str, legend: Sequence[CellType]) -> str:
    """A `measure` of patients.csv in words, with its unit. `legend` has the cohort's cell types."""
    for cell_type in sorted(legend, key=lambda one: -len(one.prefix)):
        if (rest := measure.removeprefix(f"{cell_type.prefix}_")) != measure:
            words = "share of nuclei (%)" if rest == "percent" else _in_words(rest)
            return _capitalised(f"{cell_type.name}: {words}")
    if tissue_class := re.fullmatch("class_(.+)_percent", measure):
        return f"Share of {tissue_class[1]} (% of tissue)"
    return _TITLES.get(measure) or _capitalised(_in_words(measure))


def _in_words(measure: str) -> str:
    feature, _, statistic = measure.rpartition("_")
    if feature in ANY_COLUMN and statistic in _STATISTICS:
        name = _FEATURES.get(feature) or re.sub("_(um|od)$", "", feature).replace("_", " ")
        unit = ANY_COLUMN[feature].unit if statistic != "cv" else ""
        return f"{_STATISTICS[statistic]} {name}" + (f" ({unit})" if unit else "")
    return re.sub(" percent$", " (%)", measure.replace("_", " ").replace("mm2", "mm²"))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
