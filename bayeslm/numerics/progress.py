"""A progress bar on stderr that appears only once a job has run for a while."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

PATIENCE = 2.0  # seconds


class _Bar:
    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.began = time.monotonic()
        self.display: Any = None

    def show(self, done: int, total: int) -> None:
        if self.display is None:
            if time.monotonic() - self.began < PATIENCE:
                return
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            if not (console.is_terminal or console.is_jupyter):
                console.print(f"bayeslm: {self.stage} ...", markup=False)
            self.display = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
            self.display.start()
            self.display.add_task(self.stage)
        self.display.update(0, description=self.stage, completed=done, total=total)


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def shown(stage: str, enabled: bool = True) -> Iterator[None]:
    """Show what `report` is told inside this block. A disabled block also silences an enclosing bar."""
    bar = _Bar(stage) if enabled else None
    token = _current.set(bar)
    try:
        yield
    finally:
        _current.reset(token)
        if bar is not None and bar.display is not None:
            bar.display.stop()


def rename(stage: str) -> None:
    if bar := _current.get():
        bar.stage = stage


def report(done: int, total: int) -> None:
    if bar := _current.get():
        bar.show(done, total)
