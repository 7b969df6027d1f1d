import os

import pytest
from click.testing import CliRunner

from nucleiflow.cli import main


@pytest.mark.parametrize("command", ["roi list p", "roi rank p", "export p --out a.zip", "drift p focus"])
def test_a_pipe_is_refused_without_being_opened(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("p")
    result = CliRunner().invoke(main, command.split())
    assert (result.exit_code, "p is a named pipe" in result.output) == (2, True)
