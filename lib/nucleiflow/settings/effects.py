"""Which settings differ from their defaults, and what each of them affects."""

from collections.abc import Iterator
from typing import Any

from nucleiflow.settings import Settings
from nucleiflow.settings.section import Affects, Section


def changed_settings(settings: Settings) -> Iterator[tuple[str, Any, Affects]]:
    """The dotted key, plain value and effect of each of `settings` that is in use and not at its default.

    Defaults are left out, so that a release may add a setting without making finished slides stale.
    """
    for key, value, default, affects in settings_in_use(settings):
        if value != default:
            yield key, _plain(value), affects


def settings_in_use(settings: Settings) -> Iterator[tuple[str, Any, Any, Affects]]:
    """The dotted key, value, default and effect of each of `settings`, but for the other method's recipe."""
    unused = f"segmentation.{'classical' if settings.method == 'hybrid' else 'hybrid'}."
    return (setting for setting in _walk(settings, Settings(), "") if not setting[0].startswith(unused))


def _walk(
    section: Section, defaults: Section, prefix: str, inherited: Affects | None = None
) -> Iterator[tuple[str, Any, Any, Affects]]:
    for name, value in section:
        notes = type(section).model_fields[name].metadata
        affects = next((note for note in notes if isinstance(note, Affects)), inherited)
        if affects is None:
            raise TypeError(f"The setting {prefix}{name} does not say what it affects.")
        if isinstance(value, Section):
            yield from _walk(value, getattr(defaults, name), f"{prefix}{name}.", affects)
        else:
            yield prefix + name, value, getattr(defaults, name), affects


def _plain(value: Any) -> Any:
    """Sections within a value, such as members, also lose their defaults."""
    match value:
        case Section():
            return [getattr(value, "kind", None), value.model_dump(mode="json", exclude_defaults=True)]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case tuple():
            return list(map(_plain, value))
    return value
