"""Write reference.md from the signatures and docstrings: make reference"""

import dataclasses
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import restive as rs
from restive._core.hierarchy import Hierarchy
from restive._core.posterior import Posterior
from restive._fitted.units import Units
from restive._policies import registry
from restive._policies.attention.training import Training

PAGE = Path(__file__).with_name("reference.md")
MODULES = (rs, rs.hidden, rs.classic, rs.gym)
OPENING = """# Python reference

Every public name, from its signature and docstring. K is the number of types, N of arms, A of
actions, S of states, Y of symbols and B of rows in a batch. Action 0 is idle. Results that have
`plot`, `to_polars` and `to_pandas` are listed under
[the report](report.md#plots-data-frames-and-notebooks).
"""
# Members that only restive's own layers call, and those that the opening covers.
UNLISTED = {
    *("stored", "types_by_size", "checked_states", "describe", "preferences", "priorities"),
    *(
        "begin",
        "close",
        "narrow",
        "grid",
        "as_text",
        "groups_in",
        "with_dynamics",
        "mixtures",
        "counts",
        "blocks",
        "for_block",
        *("for_draw", "appraise", "appraise_at", "binding", "has_states_of", "is_sequential"),
        "plot",
        "to_polars",
        "to_pandas",
    ),
}
BUILT_BY_USERS = {"Arms", "Problem", "Rules", "Env", "Agent"}


def call(name, function, skip=0):
    """The signature without its annotations, which name private aliases."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in [*inspect.signature(function).parameters.values()][skip:]
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("<factory>", "{}").replace("'", '"')


def docstring(thing):
    """Its prose, and the rows under each heading such as Args."""
    prose, *parts = re.split(
        r"^(Args|Attributes|Returns|Raises):\n", inspect.getdoc(thing) or "", flags=re.M
    )
    return prose.strip(), {
        heading: [" ".join(row.split()) for row in re.split(r"\n(?=\S)", textwrap.dedent(body))]
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }


def table(heading, rows):
    cells = (
        f"| {first} | {second.replace('|', '&#124;') or 'As named.'} |" for first, second in rows
    )
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *cells])


def named(row):
    names, _, meaning = row.partition(": ")
    return ", ".join(f"`{name}`" for name in names.split(", ")), meaning


def members(kind):
    """Methods and properties, and any fields that the docstring leaves out."""
    described = re.findall(r"\w+", " ".join(named(row)[0] for row in rows_of(kind)))
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    bare = [each.name for each in fields if each.init and each.name not in described]
    for name, member in vars(kind).items():
        if name in UNLISTED or name[0] == "_":
            continue
        if isinstance(member, property | cached_property) and not inspect.getdoc(member):
            bare.append(name)
        elif isinstance(member, property | cached_property):
            yield f"`{name}`", in_one_line(member)
        elif inspect.isroutine(member):
            yield f"`{call(name, getattr(kind, name))}`", in_one_line(getattr(kind, name))
    if bare := [name for name in bare if name[0] != "_"]:
        yield ", ".join(f"`{name}`" for name in bare), ""


def rows_of(thing):
    return [row for rows in docstring(thing)[1].values() for row in rows]


def in_one_line(thing):
    return " ".join([*docstring(thing)[0].split(), *rows_of(thing)])


def entry(name, thing):
    prose, sections = docstring(thing)
    yield f"### `{name}`"
    if not inspect.isclass(thing) or name in BUILT_BY_USERS:
        signature = re.sub(r"(?<!,) ", "\0", call(name, thing))
        lines = textwrap.fill(signature, 96, subsequent_indent="    ", break_on_hyphens=False)
        yield f"```text\n{lines}\n```".replace("\0", " ")
    yield prose
    if "Args" in sections:
        yield table("Argument", map(named, sections["Args"]))
    held = [*map(named, sections.get("Attributes", ()))]
    if held := held + ([*members(thing)] if inspect.isclass(thing) else []):
        yield table("Member", held)
    for heading in ("Returns", "Raises"):
        yield from (f"{heading} {row}" for row in sections.get(heading, ()))
    if thing is rs.Model:
        yield from entry("Model.units", Units)
        yield from entry("Model.hierarchy", Hierarchy)
        yield from entry("Model.posterior", Posterior)
    if thing is rs.policy:
        yield policy_options()


def policy_options():
    lines = ["| Policy | Arms | Options |", "|---|---|---|"]
    for name in registry.METHODS:
        for arms in ("observed", "hidden")[: 1 if name == "attention" else 2]:
            factory = registry.factory_of(name, is_hidden=arms == "hidden")
            factories = (Training, factory) if name == "attention" else (factory,)
            calls = ", ".join(call("", each, skip=2)[1:-1] for each in factories)
            if options := re.findall(r"\w+=[^,]+", calls):
                lines.append(f"| `{name}` | {arms} | {', '.join(f'`{o}`' for o in options)} |")
    return "\n".join(lines)


def reference():
    parts = [OPENING.strip()]
    for module in MODULES:
        names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
        names.sort(key=lambda name: (name.lower(), name.istitle()))
        parts += [f"## `{module.__name__}`", inspect.getdoc(module).splitlines()[0]]
        for name in names:
            parts += entry(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
