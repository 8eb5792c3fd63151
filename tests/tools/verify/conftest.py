import pytest

import relmodel


@pytest.fixture
def check(tmp_path):
    """Verify the text of a C program."""

    def run(text, model=None, **options):
        (path := tmp_path / "test.c").write_text(text)
        return relmodel.verify(path, model, **options)

    return run
