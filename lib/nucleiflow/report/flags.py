"""Every flag of cohort.csv in plain words."""

from nucleiflow.tissue.flags import FLAGS

_WORDS = FLAGS | {
    "archived": "The file is no longer among the inputs. Its results were kept.",
    "old_settings": "It was analysed with other settings, another pixel size or an older version, "
    "so it is not pooled.",
    "duplicate": "It has the same content as another slide. Only one of them is pooled.",
}


def explain(flag: str) -> str:
    """A sentence or two on `flag`, or the flag itself if it is unknown."""
    return _WORDS.get(flag, flag)
