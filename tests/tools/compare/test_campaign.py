import pytest

from relmodel.tools.compare.campaign import read_campaign

pytestmark = pytest.mark.usefixtures("here")

CAMPAIGN = """\
models:
  - sc
  - name: no
    model: mine.cat
    variants: [loose]
    expect: {SB: Allowed, MP: Allowed}
  - name: no-fences
    model: tso
    define:
      drained: 0
  - {name: unchecked, model: tso, skip: tso}
tests:
  - ../x86/SB*.litmus
  - ..\\x86\\MP.litmus
limits:
  timeout: 30
  memory: 0.5
  verdict-only: no
out: results
csv: table.csv
"""


@pytest.fixture
def folder(here):
    (folder := here / "study [1]").mkdir()
    (folder / "mine.cat").write_text(
        'include "coherence.cat"\nif not "loose" acyclic po | rf | co | fr as order end\n'
    )
    return folder


@pytest.mark.parametrize("saved", [CAMPAIGN, "\ufeff" + CAMPAIGN.replace("\n", "\r\n")])
def test_campaign(cli, folder, saved):
    (folder / "c.yaml").write_bytes(saved.encode())
    campaign = read_campaign(folder / "c.yaml")
    assert (campaign.settings.timeout, campaign.settings.memory) == (30, 2**29)
    run = cli("compare", str(folder / "c.yaml"))
    assert run.status == 0
    assert [" ".join(line.split()) for line in run.out.splitlines()[:4]] == [
        "Test sc no no-fences unchecked",
        "SB+mfences Never (3) by sc Sometimes (4) Sometimes (4) Sometimes (4)",
        "SB Never (3) by sc Sometimes (4) Sometimes (4) Sometimes (4)",
        "MP Never (3) by sc Sometimes (4) Never (3) by tso Sometimes (4)",
    ]
    assert "2 of 2 expectations met" in run.out
    assert (folder / "table.csv").read_text().count("\n") == 13
    again = cli("compare", str(folder / "c.yaml"), "--timeout", "9")
    assert "12 of 12 results were already stored" in again.out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limits:", "limit:", "15:1: error: unknown key 'limit'; did you mean 'limits'?"),
        ("    variants", "    variant", "5:5: error: unknown key 'variant'"),
        ("csv:", "out:", "20:1: error: 'out' is already given on line 19"),
        ("MP: Allowed", "SB: Allowed", "6:27: error: 'SB' is already given on line 6"),
        ("timeout: 30", "timeout: -1", "16:12: error: 'timeout' takes a positive number"),
        ("name: no-fences", "name: sc", "7:5: error: there is already a model called 'sc'"),
        ("mine.cat", "mime.cat", "4:12: error: cannot find mime.cat"),
        ("SB*.litmus", "ZZ*.litmus", "13:5: error: no test matches"),
        ("../x86/SB*", "*", "put a value that starts with * or @ in quotes"),
        ("  - sc", "\t- sc", "2:1: error: not valid YAML"),
        ("- sc", "- !!python/object/apply:os.getcwd []", "2:5: error: a campaign takes neither"),
        ("out: results", "out: [a, b]", "19:6: error: expected one value"),
        ("- sc", "- &a [*a]", "2:5: error: expected keys with values"),
        (CAMPAIGN, "", "the campaign is empty"),
        (CAMPAIGN, "models: sc", "the campaign has no 'tests'"),
        (CAMPAIGN, "- " * 2000 + "x", "nested too deep"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(cli, folder, old, new, message):
    (folder / "c.yaml").write_text(CAMPAIGN.replace(old, new))
    run = cli("compare", str(folder / "c.yaml"))
    assert run.status == 2
    assert message in run.err


def test_a_campaign_takes_no_other_models(cli, folder):
    (folder / "c.yaml").write_text(CAMPAIGN)
    assert "names its own" in cli("compare", str(folder / "c.yaml"), "-m", "pso").err
