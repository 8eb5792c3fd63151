"""The parts of polars and NumPy that a command leaves out still work when they are used."""

import subprocess
import sys

import pytest

START = "import sys; from relmodel.base.libraries import import_libraries; import_libraries()\n"


def printed(code):
    done = subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.strip()


def test_no_stand_in_is_left_to_be_imported():
    assert printed("print([x for x in sys.modules.values() if 'StandIn' in str(type(x))])") == "[]"


@pytest.mark.parametrize("kind", ["parquet", "csv", "ndjson"])
def test_polars_still_writes_and_reads_files(kind):
    code = f"""import io, polars as pl
pl.DataFrame({{"a": [1, 2]}}).write_{kind}(data := io.BytesIO())
print(pl.read_{kind}(data.getvalue()).rows())"""
    assert printed(code) == "[(1,), (2,)]"


def test_numpy_still_has_its_linear_algebra():
    assert printed(
        "import numpy as np; print(np.roots([1, -2]), np.linalg.det([[3]]).round())"
    ) == ("[2.] 3.0")
