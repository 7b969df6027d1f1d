"""Which of the types in someone's labels are a model's, whatever each calls them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

OTHER = "other"
# In order of preference. Labels of tumour are the nearest that many sets have to epithelium.
_ALIASES = {
    "epithelial": ("epithelium", "tumour", "tumor"),
    "lymphocyte": ("lymphocytes", "immune cells", "immune", "inflammatory"),
    "stromal": ("stroma", "connective"),
}


class Agreement(NamedTuple):
    """The names under which labels and a model are compared."""

    called: dict[str, str]
    """For each of the model's types, the labelled type that it counts as, or else its own name."""
    scored: list[str]
    """The labelled types that the model can give."""
    unscored: list[str]
    """Those that it cannot."""

    def describe(self, model: str) -> list[str]:
        """Sentences on whatever is not plain, about the `model` of that name."""
        sentences = []
        for name in self.scored:
            own = [own for own, called in self.called.items() if called == name]
            if [*map(str.casefold, own)] != [name.casefold()]:
                sentences.append(f"Labels of {name} are scored against {model}'s {' and '.join(own)}.")
        if self.unscored:
            unscored = " or ".join(self.unscored)
            sentences.append(
                f"Nuclei labelled {unscored} are left out of {model}'s type scores: it has no such type."
            )
        return sentences


def one_spelling(names: Iterable[str], renames: Mapping[str, str]) -> dict[str, str]:
    """What each of `names` becomes. Those that differ in letter case alone take the first one's spelling.

    Args:
        names: Of types, as they were typed.
        renames: New names, by the old ones in `casefold`.
    """
    spellings = {name.casefold(): name for name in renames.values()}
    renamed = {name: renames.get(name.casefold(), name) for name in names}
    return {name: spellings.setdefault(new.casefold(), new) for name, new in renamed.items()}


def agree(labelled: Sequence[str], model: Sequence[str], renames: Mapping[str, str]) -> Agreement:
    """Pairs types by name, then by alias. If the labels have `other`, it takes the model's remaining types.

    Args:
        labelled: The labels' types, already renamed.
        model: The model's types.
        renames: As for `one_spelling`. They are applied to the model's types.
    """
    by_key = {name.casefold(): name for name in labelled}
    called = one_spelling(model, renames)
    free = by_key.keys() - {name.casefold() for name in called.values()}
    for own, name in called.items():
        key = name.casefold()
        options = [key, *(alias for alias in _ALIASES.get(key, ()) if alias in free), OTHER]
        called[own] = next((by_key[option] for option in options if option in by_key), name)
    if {name.casefold() for name in called.values()} == {OTHER}:
        called = {name: name for name in model}  # It would be right about nothing that it was taught.
    scored = [name for name in dict.fromkeys(called.values()) if name in labelled]
    return Agreement(called, scored, [name for name in labelled if name not in scored])
