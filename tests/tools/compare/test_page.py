import html
import json
import os
import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.usefixtures("here")

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
ODD_NAME = "<script>document.title='run'</script>"

#: Uses the page as a reader would, and leaves what it saw in the title.
READER = """<script>{
const seen = {title: document.title};
const visible = (selector) =>
  [...document.querySelectorAll(selector)].filter((x) => x.checkVisibility());
const tests = () => visible("#matrix button").map((x) => x.textContent);
const set = (id, value) => {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event("input"));
  return tests();
};
addEventListener("load", () => {
  seen.first = tests();
  seen.failed = set("show", "failed");
  seen.all = set("show", "all").length;
  seen.found = set("find", "mp TSO");
  seen.count = document.getElementById("count").textContent;
  seen.closed = visible(".why").length;
  visible("#matrix button")[0].click();
  seen.why = visible(".why pre").map((x) => x.textContent);
  seen.pictures = visible("img").map((x) => atob(x.src.split(",")[1]).startsWith("<svg"));
  seen.ranking = visible("#ranking li").map((x) => x.textContent.split(":")[0]);
  document.title = JSON.stringify(seen);
});
}</script>"""


@pytest.fixture
def page(cli, here):
    source = (here / "x86/SB.litmus").read_text()
    (here / "x86/odd.litmus").write_text(source.replace("X86 SB", f"X86 {ODD_NAME}"))
    (here / "x86/zero.litmus").write_text("<b>")
    cli("compare", "-m", "sc", "-m", "tso", "-m", "pso", "x86", "--html", "page.html")
    return here / "page.html"


def in_browser(page):
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --dump-dom""".split()  # noqa: SIM905
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [BROWSER, *flags, f"--user-data-dir={page.parent / 'browser'}", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def data_of(page):
    return json.loads(re.search('application/json">(.*?)</script>', page.read_text())[1])


def test_each_axiom_has_its_turn_to_be_explained(cli, here):
    cli("compare", "-m", "sc", "-m", "tso", "-m", "pso", "x86", "--html", "p", "--explanations", 2)
    sections = [section for test in data_of(here / "p") for section in test["sections"]]
    explained = [section["why"] for section in sections if "why" in section]
    assert [("Axiom sc" in x, "Axiom tso" in x) for x in explained] == [(1, 0), (0, 1)]
    assert "sc forbids what tso, pso allow, by sc" in sections[-1]["heading"]
    assert "Of 3 differences, 2 are also explained" in (here / "p").read_text()


def test_asking_for_pictures_asks_for_their_explanations(cli, here, monkeypatch):
    monkeypatch.setattr("relmodel.tools.compare.page._LEAST_EXPLANATIONS", 1)
    cli("compare", "-m", "sc", "-m", "tso", "-m", "pso", "x86", "--html", "p", "--pictures", 2)
    assert "Of 3 differences, 2 are also explained" in (here / "p").read_text()


def test_the_page_is_whole_and_names_stay_text(page):
    source = page.read_text()
    assert source.count("<script") == 2
    assert ODD_NAME in [test["name"] for test in data_of(page)]
    assert not re.search(r'(src|href)="(?!data:)', source)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_in_chromium(page):
    assert ">3 of 7 tests<" in in_browser(page)
    # The page's policy rightly forbids any script but its own.
    page.write_text(re.sub("<meta http-equiv[^>]*>", "", page.read_text()) + READER)
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", in_browser(page))[1]))
    why = seen.pop("why")
    assert [("Axiom sc" in x, "Axiom tso" in x) for x in why] == [(True, False), (False, True)]
    assert seen == {
        "title": "Comparison of sc, tso, pso",
        "first": ["MP", "SB", ODD_NAME],
        "failed": [os.path.join("x86", "zero.litmus")],
        "all": 7,
        "found": ["MP"],
        "count": "1 of 7 tests",
        "closed": 0,
        "pictures": [True, True] if shutil.which("dot") else [],
        "ranking": [
            "sc is stronger than tso",
            "sc is stronger than pso",
            "tso is stronger than pso",
        ],
    }
