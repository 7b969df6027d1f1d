"""Every flag of cohort.csv in plain words."""

from nucleiflow.tissue.flags import FLAGS

_WORDS = FLAGS | {
    "archived": "The file is no longer among the inputs. Its results were kept.",
    "old_settings": "It was analysed with other settings, another pixel size or an older version, "
    "so it is not pooled.",
    "other_extent": "It was analysed whole while most slides were restricted to regions, or the reverse, so "
    "it is not pooled. Annotate all slides alike, or set report.pool_whole_with_regions=true.",
    "duplicate": "It has the same content as another slide. Only one of them is pooled.",
}


def explain(flag: str) -> str:
    """A sentence or two on `flag`, or the flag itself if it is unknown."""
    return _WORDS.get(flag, flag)
