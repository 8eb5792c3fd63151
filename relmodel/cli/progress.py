"""A progress bar on a terminal, for runs that turn out long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

#: A shorter run would only flicker, and pay for importing rich.
_SECONDS_BEFORE_SHOWING = 1.5


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield a function that takes the number finished so far, and maybe a new total."""
    bars: list[Progress] = []
    done = 0

    def show() -> None:
        from rich import progress as rich
        from rich.console import Console

        columns = rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeElapsedColumn()
        bar = rich.Progress(
            rich.SpinnerColumn(),
            *columns,
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        bar.add_task("", total=total, completed=done)
        bar.start()
        bars.append(bar)

    def update(count: int, of: int | None = None) -> None:
        nonlocal done, total
        done, total = count, of or total
        for bar in bars:
            bar.update(bar.task_ids[0], completed=count, total=total)

    if not sys.stderr.isatty():
        yield update
        return
    timer = threading.Timer(_SECONDS_BEFORE_SHOWING, show)
    timer.start()
    try:
        yield update
    finally:
        timer.cancel()
        timer.join()
        for bar in bars:
            bar.stop()
