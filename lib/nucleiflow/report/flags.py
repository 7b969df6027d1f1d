"""Every flag of cohort.csv in plain words."""

from nucleiflow.tissue.flags import FLAGS

_WORDS = FLAGS | {
    "archived": "The file is no longer among the inputs. Its results were kept.",
    "old_settings": "It was analysed with other settings or an older version, so it is not pooled.",
    "duplicate": "Another slide has the very same file content.",
}


def explain(flag: str) -> str:
    return _WORDS.get(flag, flag)
