"""The examples and links in the manual."""

import re
from pathlib import Path

import pytest

import relmodel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_api_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    exec(example, {})
    assert "Sometimes" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([\w./+-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./+-]*)#([^)]*)\)", page.read_text("utf-8")):
        assert anchor in anchors(page.parent / target if target else page)


def test_type_checkers_see_the_names_that_exist():
    stub = (ROOT / "relmodel/__init__.pyi").read_text()
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(relmodel.__all__)
    assert all(getattr(relmodel, name) for name in relmodel.__all__)
