"""YAML as users type it, read without PyYAML's silent surprises."""

import re
from collections import Counter
from typing import Any

import yaml

from nucleiflow.errors import InputError

_MAX_DEPTH = 30
# Aliases may repeat this many characters beyond the text's own. All the settings take a few thousand.
_MAX_REPEATED = 200_000


def parse_yaml(text: str, origin: str) -> Any:
    """The values in a YAML document.

    Args:
        text: The document.
        origin: What a message calls it, such as a file's path.

    Raises:
        InputError: If it is invalid, repeats a key, is nested too deeply or grows vast through its aliases.
    """
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check(root, origin, 2 * len(text) + _MAX_REPEATED)
        return loader.construct_document(root)
    except RecursionError:
        raise _too_deep(origin) from None
    except InputError:
        raise
    # PyYAML lets Python's own errors out, as for the date 2025-13-01 or `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error


class _Loader(yaml.SafeLoader):
    """Reads 0512 as 512, where YAML 1.1 sees an octal number."""

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)


def _check(root: yaml.Node, origin: str, allowance: int) -> None:
    """Walks the document with its aliases written out, and stops once `allowance` characters are spent."""
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        allowance -= 1 + len(node.value)
        if allowance < 0:
            raise InputError(f"{origin} repeats too much through its aliases (*name). Write the values out.")
        if depth > _MAX_DEPTH:
            raise _too_deep(origin)
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            waiting += [(item, depth + 1) for pair in node.value for item in pair]
            # PyYAML would silently keep the last.
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise yaml.MarkedYAMLError(f"{repeated[0]!r} is given twice", node.start_mark)


def _too_deep(origin: str) -> InputError:
    return InputError(f"{origin} is nested too deeply. Lay the settings out as config/config.yaml does.")
