import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from leadline.cli import main
from leadline.logs import stream
from leadline.tables.large import dataset

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # Two workers that compile at once could garble a shared cache.
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".pytest_cache" / "numba" / worker)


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


@pytest.fixture
def on_disk(monkeypatch):
    """Once it is called, every log stays on disk, in parts of so many rows."""

    def switch(part_rows=stream.PART_ROWS):
        monkeypatch.setattr(dataset, "MAX_BYTES", -1)
        monkeypatch.setattr(stream, "PART_ROWS", part_rows)

    return switch


@pytest.fixture(params=["memory", "disk"])
def anywhere(request, on_disk):
    """Runs a test with its logs in memory, and again on disk in small parts. It is the name of the place."""
    if request.param == "disk":
        on_disk(100)
    return request.param


@pytest.fixture
def browse(tmp_path):
    """Opens a file of `tmp_path` in Chromium, and gives its DOM, the console's lines and the paths requested."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

    def visit(name):
        requests.clear()
        flags = [
            *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
            *("--disable-component-update", "--disable-sync", "--no-proxy-server", "--enable-logging=stderr"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={tmp_path / f'profile-{name}'}",
            *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        ]
        address = f"http://127.0.0.1:{server.server_port}/{name}"
        done = subprocess.run([chromium, *flags, "--dump-dom", address], capture_output=True, text=True, check=True)
        return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line], list(requests)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield visit
        server.shutdown()
