"""Every flag of cohort.csv in plain words."""

from collections.abc import Mapping
from typing import Any

from nucleiflow.report.page import number
from nucleiflow.tissue.flags import FLAGS

_WORDS = FLAGS | {
    "archived": "The file is no longer among the inputs. Its results were kept.",
    "old_settings": "It was analysed with other settings, another pixel size or an older version, "
    "so it is not pooled.",
    "other_extent": "It was analysed whole while most slides were restricted to regions, or the reverse, so "
    "it is not pooled. Annotate all slides alike, or set report.pool_whole_with_regions=true.",
    "duplicate": "It has the same content as another slide. Only one of them is pooled.",
}


def explain(flag: str, row: Mapping[str, Any]) -> str:
    """A sentence or two on `flag`, with the amounts in a slide's `row`. An unknown flag is left as it is."""
    areas = {
        name: row.get(f"{name}_mm2") or 0 for name in ("tissue", "out_of_focus", "fold", "ink", "damaged")
    }
    amounts = {f"{name}_mm2": number(area) for name, area in areas.items()}
    shares = {f"{name}_share": area / (areas["tissue"] or 1) for name, area in areas.items()}
    return _WORDS[flag].format(**amounts, **shares) if flag in _WORDS else flag
