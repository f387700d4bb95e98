import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from support import SMOL, free_port, make_board, wait_until
from support.scripted import ScriptedServer

import tiebreak

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=80, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A test runner in the background would hand an ignored Ctrl-C down to the commands that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TIEBREAK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TIEBREAK_API_KEY", raising=False)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs the command line in this process."""
    from tiebreak.cli import main

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["tiebreak", *map(str, arguments)])
        with monkeypatch.context() as patches, pytest.raises(SystemExit) as stop:
            patches.setattr("signal.signal", lambda *_: None)
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def upstream():
    """Starts scripted OpenAI-compatible servers on loopback."""
    servers = []

    def start(script, owner=None):
        servers.append(ScriptedServer(script, owner))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def light_selector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light") / "selector"
    tiebreak.fit(make_board(400, seed=1), folder, method="light")
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny random model of a named family."""
    from support.tiny import save_tiny

    root = tmp_path_factory.mktemp("tiny")
    return lambda family: save_tiny(family, root / family)


@pytest.fixture(scope="session")
def smol():
    from tiebreak.models import open_model

    return open_model(SMOL)


def need(program):
    """CI installs these programs, so there a missing one is a failure."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture
def sandbox():
    need("bwrap")
    try:
        list(tiebreak.grade([{"prompt": "?", "tests": "assert True", "candidates": ["pass"]}]))
    except tiebreak.TiebreakError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def chromium():
    return need("chromium")


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    from urllib.request import urlopen

    from support.gguf_export import export

    program, port = need("llama-server"), free_port()
    weights = export(SMOL, tmp_path_factory.mktemp("gguf") / "smol.gguf")
    options = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 2 --threads 2 --alias smol --jinja --offline"
    with subprocess.Popen(
        [program, "--model", weights, *options.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:

        def is_up():
            try:
                return urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
            except OSError:
                time.sleep(0.1)
                return process.poll() is not None

        try:
            wait_until(is_up)
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
