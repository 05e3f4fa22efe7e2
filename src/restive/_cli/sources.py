"""From a command's argument, a log or a model file, to a model."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from restive._cli.output import Output
from restive._core.checks import checked_count
from restive._data.formats.paths import TableFile
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._runtime.reading import HEAD_BYTES, copy_stream, readable
from restive._runtime.writing import scratch

if TYPE_CHECKING:
    from restive._core.rules import Rules
    from restive._fitted.model import Model
    from restive._policies.base import Policy


def open_model(
    source: str,
    fitting: Mapping[str, Any],
    output: Output,
    *,
    log_only: bool = False,
    roster: TableFile | None = None,
) -> "Model":
    """Load `source` if it is a model, and otherwise fit it with the options that were given."""
    given = {name: value for name, value in fitting.items() if value is not None}
    if "reward" in given and "rewards" in given:
        raise InputError("--reward and --rewards both give the rewards. Keep one of them.")
    _check_one_input(source, fitting)
    file = TableFile.of(source, given.get("sheet"))
    if file.sheet is not None:
        given["sheet"] = file.sheet
    with contextlib.ExitStack() as stack:
        for name in given.keys() & {"rewards", "actions", "units", "resets"}:
            if isinstance(given[name], str):
                given[name] = stack.enter_context(_side_table(given[name], fitting, output))
        output.check([file.path])
        path, head = stack.enter_context(_rereadable(file.path))
        from restive._core.arms import Arms
        from restive._estimation.fit import fit
        from restive._fitted.model import Model
        from restive._storage.files import is_model, load

        if not is_model(head, path):
            if "reward" in given:
                given["rewards"] = given.pop("reward")
            if "fit_seed" in given:
                given["seed"] = given.pop("fit_seed")
            if "features" in given:
                given.setdefault("units", roster)
            return fit(path, **given)
        if log_only:
            raise InputError(
                f"{path} is a model, not a log. Give it to `restive plan` instead, "
                "or add --effects-by."
            )
        given.pop("encoding", None)  # it may be meant for a roster
        for name in ("unit", "group", "eligible") if roster else ():  # they name its columns
            given.pop(name, None)
        if given:
            names = ("month_first" if value is False else name for name, value in given.items())
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
            raise InputError(
                f"{path} is a model, so the options for fitting a log do not apply. "
                f"Leave out {flags}, or give the log instead."
            )
        loaded = load(path)
        if not isinstance(loaded, Arms | Model):
            raise InputError(
                f"{path} is a trained policy or an index, not a model. Give a log or a model. "
                "If it is a policy, name this file with --policy."
            )
        return Model(loaded) if isinstance(loaded, Arms) else loaded


def open_programme(
    source: str, options: Mapping[str, Any], output: Output
) -> tuple["Model", "Rules"]:
    """Like `open_model`, for a command that also takes the options for rules."""
    fitting = dict(options)
    roster, longest = fitting.pop("roster"), fitting.pop("longest_wait")
    cooldown = checked_count("--cooldown", fitting.pop("cooldown"))
    longest = None if longest is None else checked_count("--longest-wait", longest)
    budgets = fitting.pop("group_budgets") or {}
    _check_one_input(source, options)
    if roster is None:
        model = open_model(source, fitting, output)
    else:
        names = {role: fitting[role] for role in ("unit", "group", "eligible")}
        with _side_table(roster, fitting, output) as file:
            model = open_model(source, fitting, output, roster=file)
            model = model.with_roster(file, **names)

    from restive._core.rules import Rules

    return model, Rules(cooldown=cooldown, longest_wait=longest, group_budgets=budgets)


def taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove options that go to the library as keywords. Those left say how to open the source."""
    return {name: options.pop(name) for name in names}


def named_policy(given: str, output: Output) -> "str | Policy":
    """A policy's name as it is, or the policy in the file at that path."""
    from restive._policies.registry import METHODS

    if given in METHODS or not (Path(given).suffix or os.path.isfile(given)):  # noqa: PTH113
        return given
    output.check([given])
    return open_policy(given)


def open_policy(path: str) -> "Policy":
    from restive._policies.base import Policy
    from restive._storage.files import load

    if not isinstance(loaded := load(path), Policy):
        raise InputError(f"{path} is not a policy. Give a file from `restive train`.")
    return loaded


def _check_one_input(source: str, options: Mapping[str, Any]) -> None:
    tables = [source, *map(options.get, ("roster", "rewards", "actions", "units", "resets"))]
    if tables.count("-") > 1:
        raise InputError("Two tables are to come from standard input. Name a file for one.")


@contextlib.contextmanager
def _side_table(source: str, fitting: Mapping[str, Any], output: Output) -> Iterator[TableFile]:
    """A table other than the log, which may also come from a pipe."""
    from restive._data.formats.decoding import checked_encoding

    file = TableFile.of(source, encoding=checked_encoding(fitting["encoding"]))
    output.check([file.path])
    if source != "-":
        yield file
        return
    with _rereadable(source) as (path, _):
        yield TableFile(path, encoding=file.encoding)


@contextlib.contextmanager
def _rereadable(source: str) -> Iterator[tuple[str, bytes]]:
    """A path to the source and its first bytes. A pipe can be read only once, so it is copied."""
    name = "standard input" if source == "-" else source
    if not source or (source == "-" and sys.stdin is None):
        raise InputError("There is nothing to read. Name a log or a model file.")
    with readable(name):
        opened = click.open_file(source, "rb")
    with opened as file, contextlib.ExitStack() as stack:
        if source != "-" and file.seekable():
            with readable(name):
                head = file.read(HEAD_BYTES)
            yield source, head
            return
        from tempfile import mkdtemp

        copy = Path(stack.enter_context(scratch(Path(mkdtemp()))), Path(name).name)
        with copy.open("w+b") as target, doing("Reading the input"):
            copy_stream(file, target, name)
            target.seek(0)
            head = target.read(HEAD_BYTES)
        try:
            yield str(copy), head
        except InputError as error:
            raise InputError(str(error).replace(str(copy), name)) from None
