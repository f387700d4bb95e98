"""Runs every `sh` and `python` block in the docs, against a wheel built from this checkout.

A `text output` block holds what the block before it prints. In a `text approximate` one the figures may differ, since
rounding differs between CPUs and trees fitted on labels can turn on it. `make docs` rewrites both, and the API page.
"""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest
from support import api_page

import tiebreak

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BODY = r"((?:(?!```).*\n)*)```\n"
BLOCK = re.compile(rf"^```(sh|python)\n{BODY}(?:\n```text (output|approximate)\n{BODY})?", re.M)
REFRESH = bool(os.environ.get("REFRESH_DOCS"))
PROGRESS = re.compile(r"^[A-Z][\w -]*: [\d,]+( of [\d,]+)?\n", re.M)
"""Printed only when a machine is slow."""


def name(page):
    return str(page.relative_to(ROOT))


def words(text):
    return re.sub(r"[-+<]?[\d.,]*\d", "0", text).split()


def assert_current(page, text):
    if REFRESH and page.read_text() != text:
        page.write_text(text)
    assert page.read_text() == text, f"{name(page)} is out of date; run `make docs`"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, ROOT], check=True
    )
    return {"PYTHONPATH": str(folder), "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name)
def test_the_examples_run_and_print_what_is_shown(page, installed, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = os.environ | installed | {"TIEBREAK_CACHE": str(tmp_path / "cache"), "PYTHONUNBUFFERED": "1"}

    def run(block):
        language, code, kind, shown = block.groups()
        command = ["bash", "-euo", "pipefail", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(command, cwd=tmp_path, env=env, stdout=PIPE, stderr=STDOUT, text=True)
        assert result.returncode == 0, f"{code}\n{result.stdout}"
        printed = PROGRESS.sub("", result.stdout)
        if kind == "approximate" and not REFRESH and words(printed) == words(shown):
            printed = shown
        return f"```{language}\n{code}```\n" + (f"\n```text {kind}\n{printed}```\n" if kind else "")

    assert_current(page, BLOCK.sub(run, page.read_text()))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_all_shown_output_follows_a_block_that_is_run(page):
    assert "```text " not in BLOCK.sub("", page.read_text())


@pytest.mark.parametrize(("verb", "function"), api_page.callables().items())
def test_every_parameter_is_described(verb, function):
    text, described, _ = api_page.parsed(function)
    assert text
    assert list(described) == list(inspect.signature(function).parameters)


def test_the_api_page_is_current_and_names_everything_public():
    page = ROOT / "docs/api.md"
    text = page.read_text().partition(api_page.MARKER)[0] + api_page.reference()
    assert_current(page, text)
    public = {*tiebreak.__all__, *(f"gate.{verb}" for verb in tiebreak.gate.__all__)} - {"gate"}
    assert [
        each for each in public if f"### {each}\n" not in text and not (each[0].isupper() and f"`{each}`" in text)
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    def exists(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not exists(*link)] == []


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
