"""What the library is busy with, for whoever shows progress."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

_Item = TypeVar("_Item")


@dataclass(eq=False)
class Activity:
    label: str
    total: int = 0
    done: int = 0

    def __str__(self) -> str:
        return self.label + f": {self.done:,} of {self.total:,}" * (self.total > 0)


# A watcher sets a list here, and reads it from another thread. The outermost activity is first.
activities: ContextVar[list[Activity]] = ContextVar("activities")
# For a record of the steps, where no line is rewritten in place.
steps_log = logging.getLogger("restive.progress")


@contextlib.contextmanager
def doing(label: str, total: int = 0) -> Iterator[Activity]:
    """Name a step that can be long. It also serves as a decorator, and shows nothing itself."""
    activity, under_way = Activity(label, total), activities.get([])
    under_way.append(activity)
    try:
        yield activity
    finally:
        under_way.remove(activity)


def counting(labels: Sequence[str], items: Iterable[_Item]) -> Iterator[_Item]:
    """The items of a loop that can be long, each awaited under its own label."""
    with doing(labels[0], len(labels)) as activity:
        for item in items:
            yield item
            activity.done += 1
            activity.label = labels[min(activity.done, len(labels) - 1)]


@contextlib.contextmanager
def progress_bar(label: str, total: int, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done so far. The bar goes to standard error."""
    if not shown:
        with doing(label, total) as activity:
            yield lambda done: setattr(activity, "done", done)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
