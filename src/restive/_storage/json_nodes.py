"""Walking JSON that a person typed, with errors that name the place."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from restive._runtime import limits
from restive._runtime.errors import InputError
from restive._runtime.reading import gigabytes
from restive._runtime.wording import listed, quoted, suggestion

_MOST_QUOTED = 40


class _Pairs(tuple[tuple[str, Any], ...]):
    """A JSON object as it was typed. A dict would silently drop a repeated key."""


@dataclass(frozen=True)
class Node:
    """A JSON value, with the file and the path within it where it was found."""

    value: Any
    file: str
    path: str = ""

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, _Pairs)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def place(self) -> str:
        return f"{self.file}, {self.path}" if self.path else self.file

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def mistyped(self, wanted: str) -> InputError:
        if self.is_object or self.is_list:
            found = "an object" if self.is_object else "a list"
        else:
            found = json.dumps(self.value, ensure_ascii=False)[:_MOST_QUOTED]
        return self.error(f"found {found}. Give {wanted}.")

    def items(self) -> list["Node"]:
        if not self.is_list:
            raise self.mistyped("a list in square brackets")
        return [Node(item, self.file, f"{self.path}[{at}]") for at, item in enumerate(self.value)]

    def members(self, kind: str = "key", known: Collection[str] | None = None) -> dict[str, "Node"]:
        """An object's members, whose keys each name a `kind` of thing, from `known` if given."""
        if not self.is_object:
            raise self.mistyped("an object in curly brackets")
        members = {}
        for key, value in self.value:
            Node(key, self.file, self.path).text()
            if known is not None and key not in known:
                raise self._unknown(kind, key, known)
            if key in members:
                raise self.error(f"the {kind} {quoted(key)} is given twice. Keep one.")
            step = f".{key}" if key.isidentifier() else f"[{quoted(key)}]"
            members[key] = Node(value, self.file, (self.path + step).removeprefix("."))
        return members

    def required(self, members: Mapping[str, "Node"], key: str, kind: str = "key") -> "Node":
        if key not in members:
            raise self.error(f"the {kind} {quoted(key)} is missing. Add it.")
        return members[key]

    def number(self) -> float:
        if type(self.value) not in (int, float):
            raise self.mistyped("a number, with a decimal point and without quotes")
        number = float(str(self.value))  # by way of text, a huge integer becomes inf
        if not math.isfinite(number):
            raise self.mistyped("a finite number")
        return number

    def text(self) -> str:
        """A name. Whole numbers are names too, because keys can only be written as text."""
        if type(self.value) not in (str, int) or self.value == "":
            raise self.mistyped("a name in double quotes")
        text = str(self.value)
        if text.encode(errors="replace").decode() != text:
            raise self.error(f"{quoted(text)} holds half of a character. Type the name again.")
        return text

    def position(self, kind: str, positions: Mapping[str, int]) -> int:
        """The position of the `kind` of thing that this value names."""
        name = self.text()
        if name not in positions:
            raise self._unknown(kind, name, positions)
        return positions[name]

    def check_distinct(self, kind: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise self.error(f"the {kind} {quoted(name)} is given {count} times. Keep one.")

    def _unknown(self, kind: str, name: str, known: Collection[str]) -> InputError:
        cure = suggestion(name, list(known)) or f" Use one of {listed(list(known))}."
        return self.error(f"there is no {kind} {quoted(name)}.{cure}")


def parse_json(content: bytes, file: str) -> Node:
    if len(content) > limits.MOST_JSON_BYTES:
        raise InputError(
            f"{file} has {gigabytes(len(content))}, and the limit for JSON is "
            f"{gigabytes(limits.MOST_JSON_BYTES)}. Build it with restive.Arms, and save that."
        )
    try:
        return Node(json.loads(content, object_pairs_hook=_Pairs), file)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}). "
            "Use straight double quotes, no comments, and no comma before a closing bracket."
        ) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{file} has a number too long, or brackets too deep, to be a model. Check the file."
        ) from None
