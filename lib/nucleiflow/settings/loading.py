"""Settings from a config file and the command line."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nucleiflow.core.tables import read_text
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings

WORKFLOW_KEYS = ("slides", "out")
"""In a config file for plain Snakemake these stand beside the settings."""


def load_settings(config: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Reads a YAML file, then `KEY=VALUE` overrides. Relative paths in the file start at the file."""
    from_file = _read_config(config) if config else {}
    overridden = dict(flattened(dict(map(_parse_override, overrides))))
    settings = _validate({**dict(flattened(from_file)), **overridden})
    return _anchor_files(settings, {key: Path() for key in overridden}, config.parent if config else Path())


def settings_from(config: Mapping[str, Any]) -> Settings:
    """Checks Snakemake's `config`. Relative paths start at the working directory."""
    return _anchor_files(_validate(dict(flattened(_without_workflow_keys(config)))), {}, Path())


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted key. A setting whose value is a mapping stays whole."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        if key in _SECTIONS and (value is None or isinstance(value, Mapping)):
            yield from flattened(value or {}, f"{key}.")
        else:
            yield key, value


def named_files(settings: Settings) -> dict[str, Path]:
    return {key: value for key, value in flattened(settings.model_dump()) if isinstance(value, Path)}


def _section_keys(section: Any, prefix: str = "") -> Iterator[str]:
    for name, value in section:
        if hasattr(type(value), "model_fields"):
            yield prefix + name
            yield from _section_keys(value, f"{prefix}{name}.")


_SECTIONS = set(_section_keys(Settings()))


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [str(key.value) for key, _ in node.value]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise yaml.MarkedYAMLError(f"{repeated[0]!r} is given twice", node.start_mark)
        return super().construct_mapping(node, deep)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path).expandtabs(2), _Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines such as `method: classical`, with a space after the colon.")
    return _without_workflow_keys(values)


def _without_workflow_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in WORKFLOW_KEYS}


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals:
        raise InputError(f"--set {override} has no value. Write --set KEY=VALUE.")
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"The value of {key} is not valid YAML: {error}") from error
    # Left as text, a scalar takes its setting's type: a column named 2024 stays a name.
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
        return f"Setting {key}: {error['msg'].removeprefix('Value error, ')} (got {error['input']!r})."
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
            raise InputError(f"Setting {key}: there is no file {path}.")
    return _validate(dict(flattened(settings.model_dump())) | files)
