"""The oracle. It shares the readers, `compute` and unfolded models with the product, and no more.

`threads` runs each thread on guessed values, `programs` joins the runs and counts the outcomes,
and `relations` evaluates a model.
"""

from tests.naive.programs import NotComparable, Result, TooLarge, outcome, result, skeletons
from tests.naive.relations import close, evaluate, executions, holds

__all__ = [
    "NotComparable",
    "Result",
    "TooLarge",
    "close",
    "evaluate",
    "executions",
    "holds",
    "outcome",
    "result",
    "skeletons",
]
