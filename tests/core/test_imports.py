import sys
from importlib import import_module

import pytest

from nucleiflow.core.imports import hidden


def test_a_module_is_missing_only_within_the_block(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with hidden("colorsys"), pytest.raises(ImportError):
        import_module("colorsys")
    assert import_module("colorsys")
