"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
from helpers import ROOT
from surface import MODULES, command_entries

from leadline.cli import app

PAGES = {page: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
REFERENCE = PAGES[ROOT / "docs/reference.md"]


def blocks(text, language=r"\w*"):
    """The language and the content of each fenced block."""
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [(kind, content) for kind, content in fenced if re.fullmatch(language, kind)]


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["leadline"]]


def can_run(words):
    """Whether a command has all its input files, and is not a long run."""
    outputs = ("--out", "--report", "--log")
    given = [word.split(":")[-1] for flag, word in pairwise(words) if flag not in outputs]
    missing = [word for word in given if re.search(r"\.[a-z]+$", word) and not Path(word).exists()]
    return not missing and words[0] != "study"


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page.name}-{number}")
        for page, text in PAGES.items()
        for number, (_, code) in enumerate(blocks(text, "python"))
    ],
)
def test_example_prints_an_answer(code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if blocks(text, "sh")], ids=lambda page: page.name
)
def test_commands_run_in_order(page, cli, tmp_path, monkeypatch):
    """Those that cannot run here are parsed. A tutorial runs whole, and prints what it shows."""
    monkeypatch.chdir(tmp_path)
    tutorial, printed = page.name.startswith("tutorial"), ""
    for kind, content in blocks(PAGES[page], "sh|text"):
        if kind == "sh":
            for words in commands(content):
                app.parse_args(words, exit_on_error=False, print_error=False)
                if tutorial or (can_run(words) and page.name != "measurements.md"):
                    done = cli(*words)
                    assert done.status == 0, (words, done.err)
                    printed = done.out
        elif named := re.match(r"# (\w+\.\w+)\n", content):
            Path(named[1]).write_text(content, encoding="utf-8")
        elif tutorial:
            assert " ".join(content.split()) in " ".join(printed.split())


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", PAGES.get(page, "")), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"]\((?!https?:)([^)\s]+)\)", text):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            whole = target.exists() and (not anchor or anchor in anchors(target))
            if not whole:
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?]\(docs/(.*?)\)", PAGES[ROOT / "README.md"], re.MULTILINE)
    assert {page.name for page in ROOT.glob("docs/*.md")} <= set(listed)


def test_the_reference_has_every_command_and_flag():
    names = re.findall(r"^\| `([a-z]+)", REFERENCE.split("\n## ")[1], re.MULTILINE)
    listed = {f"leadline {name}" for name in names}
    for flag, takers in re.findall(r"^\| `(--[a-z-]+)` \|.*\| (.*) \|$", REFERENCE, re.MULTILINE):
        listed |= {f"leadline {name} {flag}" for name in (names if takers == "all" else takers.split(", "))}
    assert listed == {entry for entry in command_entries() if re.fullmatch(r"leadline \w+( --\S+)?", entry)}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_reference_has_every_name(module):
    parts = "\n".join(part for part in REFERENCE.split("\n## ") if part.startswith(f"`{module.__name__}`"))
    assert sorted(re.findall(r"^\| `(\w+)`", parts, re.MULTILINE)) == sorted(module.__all__)
