"""Runs every `sh` and `python` block in the docs, against a wheel built from this checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.S | re.M)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, ROOT], check=True
    )
    return {
        "PYTHONPATH": str(folder),
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "TIEBREAK_CACHE": str(folder / "cache"),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, installed, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for language, code in BLOCK.findall(page.read_text()):
        command = ["bash", "-euo", "pipefail", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | installed, capture_output=True, text=True)
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def python(code, installed):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | installed, capture_output=True, text=True)


def test_a_vote_imports_nothing_heavy(installed):
    code = (
        "import sys, tiebreak, tiebreak.cli.app; "
        "list(tiebreak.select([{'prompt': '?', 'candidates': ['1', '2']}]));"
        "print(tiebreak.__file__, *{'torch', 'scipy', 'numpy', 'openai', 'pyarrow'} & set(sys.modules))"
    )
    assert python(code, installed).stdout == f"{installed['PYTHONPATH']}/tiebreak/__init__.py\n"


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [("fastapi", "serve", ["serve"]), ("ray", "ray", ["select", str(ROOT / "examples/test.jsonl"), "--ray", "local"])],
)
def test_a_missing_extra_gives_its_install_command(installed, module, extra, arguments):
    result = python(
        f"import sys; sys.modules[{module!r}] = None; sys.argv[1:] = {arguments}; import tiebreak.__main__", installed
    )
    assert (result.returncode, result.stderr.endswith(f"pip install '.[{extra}]'\n")) == (2, True)
