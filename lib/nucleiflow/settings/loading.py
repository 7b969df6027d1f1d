"""Settings from a config file and the command line."""

import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nucleiflow.core.user_files import read_text
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.yaml_text import parse_yaml

WORKFLOW_KEYS = ("slides", "out")
"""In a config file for plain Snakemake these stand beside the settings."""

_OTHER_VALUES = {"types.model": " Give builtin, a file from `nucleiflow train types`, or null for no types."}


def load_settings(config: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """The defaults, changed by a file and then by the command line.

    Args:
        config: A YAML file. Relative paths in it start at the file.
        overrides: Each is `KEY=VALUE`, with a dotted key and a YAML value.
    """
    from_file = _read_config(config) if config else {}
    overridden = dict(flattened(dict(map(_parse_override, overrides))))
    settings = _validate({**dict(flattened(from_file)), **overridden})
    return _anchor_files(settings, {key: Path() for key in overridden}, config.parent if config else Path())


def settings_from(config: Mapping[str, Any]) -> Settings:
    """Checks Snakemake's `config`. Relative paths start at the working directory."""
    return _anchor_files(_validate(dict(flattened(_without_workflow_keys(config)))), {}, Path())


def own_config(config: Mapping[str, Any], is_shared: bool) -> Mapping[str, Any]:
    """Our part of Snakemake's `config`: what stands under `nucleiflow`, or else its top level.

    If it `is_shared` with a user's own rules, keys that are not ours are left to them.
    """
    if not is_shared:
        return config
    if isinstance(config.get("nucleiflow"), Mapping):
        return config["nucleiflow"]
    ours = [*WORKFLOW_KEYS, *Settings.model_fields]
    if not isinstance(types := config.get("types"), Mapping) or "model" not in types:
        config = {key: value for key, value in config.items() if key != "types"}  # Many workflows have one.
    return {key: value for key, value in config.items() if str(key).partition(".")[0] in ours}


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting in `values` under its dotted key, after `prefix`. A mapping setting stays whole."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        if key in _SECTIONS and (value is None or isinstance(value, Mapping)):
            yield from flattened(value or {}, f"{key}.")
        else:
            yield key, value


def named_files(settings: Settings) -> dict[str, Path]:
    """The files that `settings` name, by dotted key."""
    return {key: value for key, value in flattened(settings.model_dump()) if isinstance(value, Path)}


def _section_keys(section: Any, prefix: str = "") -> Iterator[str]:
    for name, value in section:
        if hasattr(type(value), "model_fields"):
            yield prefix + name
            yield from _section_keys(value, f"{prefix}{name}.")


_SECTIONS = set(_section_keys(Settings()))

# A wrong value is quoted in its message, and may be of any size.
_BRIEFLY = reprlib.Repr()
_BRIEFLY.maxlevel, _BRIEFLY.maxstring, _BRIEFLY.maxother = 2, 200, 200


def _read_config(path: Path) -> dict[str, Any]:
    values = parse_yaml(read_text(path).expandtabs(2), str(path)) or {}
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines such as `method: classical`, with a space after the colon.")
    if repeated := [key for key, count in Counter(key for key, _ in flattened(values)).items() if count > 1]:
        raise InputError(f"{path}: {repeated[0]} is given twice, with dots and within its group. Remove one.")
    return _without_workflow_keys(values)


def _without_workflow_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in WORKFLOW_KEYS}


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals:
        raise InputError(f"--set {override} has no value. Write --set KEY=VALUE.")
    value = parse_yaml(text, f"The value of {key}")
    # A number stays text so that the setting's own type decides: a column may be named 2024.
    return key, text if isinstance(value, int | float) else value


def _validate(values: Mapping[str, Any]) -> Settings:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        level = nested
        for parent in parents:
            level = level.setdefault(parent, {})
            if not isinstance(level, dict):
                raise InputError(f"Setting {key}: {parent} is not a group of settings.")
        level[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from error


def _explain(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        cause = error["msg"].removeprefix("Value error, ")
        return f"Setting {key}: {cause} (got {_BRIEFLY.repr(error['input'])})."
    known = [*dict(flattened(Settings().model_dump())), *_SECTIONS]
    close = [name for name in known if name.endswith(f".{key}")] or get_close_matches(key.lower(), known, 1)
    advice = f"Did you mean {close[0]}?" if close else "docs/settings.md lists them all."
    return f"Unknown setting {key}. {advice}"


def _anchor_files(settings: Settings, folders: Mapping[str, Path], default: Path) -> Settings:
    """Jobs run in another folder, so each file that a setting names gets its full path."""
    files = {
        key: (folders.get(key, default) / path.expanduser()).absolute()
        for key, path in named_files(settings).items()
    }
    for key, path in files.items():
        if not path.is_file():
            raise InputError(f"Setting {key}: there is no file {path}.{_OTHER_VALUES.get(key, '')}")
    return _validate(dict(flattened(settings.model_dump())) | files)
