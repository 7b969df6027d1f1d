"""When labels that users typed mean the same, and the order in which people list them."""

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


def in_natural_order(label: str) -> list[str | int]:
    """A key by which the `label` P2 comes before P10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d{1,18})", label))]
