"""Writes the default config, its schema and the settings reference, from the settings' declarations."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from nucleiflow.settings import Settings
from nucleiflow.settings.loading import flattened

ROOT = Path(__file__).parents[1]
SCHEMA = Settings.model_json_schema()
DEFAULTS = dict(flattened(Settings().model_dump(mode="json")))
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {"boolean": "true or false", "string": "text", "integer": "whole number", "null": "null"}

CONFIG_HEAD = """\
# Every setting at its default. `make settings` writes this file; docs/settings.md has the ranges.

# For plain Snakemake: a file, a folder or a sample sheet, or a list of them; and the output folder.
slides: null
out: results
"""
REFERENCE_HEAD = """\
# Settings

Give settings in a YAML file, or one at a time by their dotted keys, which wins:

```bash
nucleiflow run slides/ --out results --config my.yaml --set method=classical --set roi.keep=all
snakemake --cores 4 --configfile my.yaml --config slides=slides/ out=results
```

[config/config.yaml](../config/config.yaml) has every default, and a file needs only what it changes. An
unknown key or a value out of range is refused before any work. Relative paths in a `--config` file start at
that file; on the command line and in plain Snakemake they start at the working directory. Each run writes
its resolved settings to `config.yaml` in the output folder. [Nightly runs](nightly.md) says what a changed
setting reruns. `make settings` writes this page from the declarations in `lib/nucleiflow/settings`.
"""


def config_lines(section: BaseModel, prefix: str = "") -> Iterator[str]:
    indent = "  " * prefix.count(".")
    for name, value in section:
        meaning = " ".join((type(section).model_fields[name].description or "").split())
        if not prefix:
            yield ""
        yield from textwrap.wrap(meaning, 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        if not isinstance(value, BaseModel):
            yield f"{indent}{name}: {inline(DEFAULTS[prefix + name])}"
        elif type(value).model_fields:
            yield f"{indent}{name}:"
            yield from config_lines(value, f"{prefix}{name}.")


def inline(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10_000).strip()[1:-1]


def allowed(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return ", or ".join(map(allowed, field["anyOf"]))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    if "discriminator" in field:
        return "[members](#members)"
    if field["type"] == "array":
        if places := field.get("prefixItems"):
            return f"list of {len(places)}: {allowed(places[0])}"
        return f"list: {allowed(field['items'])}" if "items" in field else "list"
    kind = "file" if field.get("format") == "path" else TYPES.get(field["type"], field["type"])
    return " ".join([kind, *(f"{sign} {field[key]:g}" for key, sign in BOUNDS.items() if key in field)])


def definition(field: dict[str, Any]) -> dict[str, Any]:
    return SCHEMA["$defs"][field["$ref"].rpartition("/")[2]]


def table_row(key: str, defaults: list[Any], field: dict[str, Any]) -> str:
    shown = " | ".join(f"`{inline(default)}`" for default in defaults)
    return f"| `{key}` | {shown} | {allowed(field)} | {' '.join(field.get('description', '').split())} |"


def section_tables(title: str, schema: dict[str, Any], prefixes: list[str]) -> Iterator[str]:
    """Groups of one kind, such as the two methods' recipes, share a table with a default for each."""
    headings = [prefix.split(".")[-2] for prefix in prefixes] if len(prefixes) > 1 else ["Default"]
    yield f"\n## {title}\n\n| Key | {' | '.join(headings)} | Values | Meaning |"
    yield "| --- " * (len(headings) + 3) + "|"
    groups: dict[str, list[str]] = {}
    for name, field in schema["properties"].items():
        if "$ref" in field:
            groups.setdefault(field["$ref"], []).append(f"{prefixes[0]}{name}.")
        else:
            key = name if len(prefixes) > 1 else prefixes[0] + name
            yield table_row(key, [DEFAULTS[prefix + name] for prefix in prefixes], field)
    for reference, inner in groups.items():
        title = " and ".join(prefix.removesuffix(".") for prefix in inner)
        yield from section_tables(title, definition({"$ref": reference}), inner)


def member_table() -> Iterator[str]:
    yield "\n## Members\n\nWrite each as `{kind: kmeans, clusters: 4}`. All have a `weight`, by default 1."
    yield "\n| Kind | Key | Default | Values | Meaning |\n" + "| --- " * 5 + "|"
    for member in SCHEMA["$defs"]["Recipe"]["properties"]["members"]["items"]["oneOf"]:
        fields = dict(definition(member)["properties"])
        kind = fields.pop("kind")["const"]
        rows = [table_row(key, [field["default"]], field) for key, field in fields.items() if key != "weight"]
        yield from (f"| `{kind}` {row}" for row in rows or ["| | | | |"])


def generated() -> dict[Path, str]:
    paths = {"anyOf": [{"type": ["string", "null"]}, {"type": "array", "items": {"type": "string"}}]}
    schema = SCHEMA | {"properties": {"slides": paths, "out": {"type": "string"}} | SCHEMA["properties"]}
    reference = [*section_tables("General", SCHEMA, [""]), *member_table()]
    return {
        ROOT / "config" / "config.yaml": CONFIG_HEAD + "\n".join(config_lines(Settings())) + "\n",
        ROOT / "config" / "config.schema.json": json.dumps(schema, indent=1) + "\n",
        ROOT / "docs" / "settings.md": REFERENCE_HEAD + "\n".join(reference) + "\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
