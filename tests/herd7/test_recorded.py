import pytest

from tests import herd7


@pytest.mark.parametrize(("language", "model"), herd7.RUNS)
def test_states_counts_and_flags_are_herd7s(language, model, cli, tmp_path):
    expected = herd7.blocks(herd7.record(language, model).read_text())
    arguments = herd7.arguments(model, herd7.files(language, tmp_path))
    found = herd7.blocks(cli("run", "-j1", *arguments).out)
    assert expected
    assert {name: found.get(name) for name in expected} == expected
