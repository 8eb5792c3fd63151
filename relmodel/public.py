"""The names that `import relmodel` gives."""

from relmodel.api import Results, check, check_all, check_many
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Observation, Outcome, Result, Verdict
from relmodel.engine.settings import Settings
from relmodel.errors import InputError, LimitError, RelmodelError, UnsupportedError
from relmodel.loading import load_model, load_tests, text
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test

__all__ = [
    "Address", "Failure", "InputError", "LimitError", "Model", "Observation", "Outcome",
    "RelmodelError", "Result", "Results", "Settings", "Test", "UnsupportedError", "Verdict",
    "check", "check_all", "check_many", "load_model", "load_tests", "text",
]  # fmt: skip
