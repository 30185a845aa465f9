"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [path for path in sorted((ROOT / "src").rglob("*.py")) if ">>> " in path.read_text("utf-8")]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for number, example in enumerate(examples_in(page), 1):
        if "transformers" in example and sys.platform == "win32":
            continue  # `make test-windows` installs only the command's extra
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: str(path.relative_to(ROOT / "src")))
def test_docstrings(source):
    module = importlib.import_module(
        ".".join(source.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    )
    failed, attempted = doctest.testmod(module, extraglobs={"np": np, "sw": sw})
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_examples_are_under_their_heading(source):
    """Anywhere else, the reference shows `>>>` as nested quotes."""
    outside = re.sub(r'Examples:\n.*?"""', "", source.read_text("utf-8"), flags=re.S)
    assert ">>> " not in outside


def test_the_reference_lists_every_public_name():
    assert set(re.findall(r"::: stridewise\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.M)) >= set(
        sw.__all__
    )
