"""Labels that differ only in letter case or spaces mean the same."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from nucleiflow.core.tables import as_text


def folded(label: str) -> str:
    """`label` as it is compared: `P 1` is `p1`, but `007` is not `7`."""
    text = " ".join(unicodedata.normalize("NFKC", as_text(label)).casefold().split())
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def spellings(labels: Iterable[str], fold: Callable[[str], str] = folded) -> dict[str, str]:
    """One of the `labels` for each meaning that `fold` finds, whatever their order."""
    return {fold(label): label for label in sorted(set(labels), reverse=True) if label}
