import json
from types import SimpleNamespace

import pytest
from hypothesis import settings

from leadline.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, its output and, with --json, the object."""

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        parsed = json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run
