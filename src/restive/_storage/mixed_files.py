"""The mixed model as part of a saved file. Its classes' annotations say what there is to keep."""

from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from restive._fitted.mixed.model import MixedModel
from restive._storage.archive import Archive, Arrays

_NAME = "mixed"


def add_mixed(archive: Archive, mixed: MixedModel) -> None:
    archive.details[_NAME] = _described(mixed, _NAME, archive.arrays)


def restore_mixed(archive: Archive) -> MixedModel | None:
    """Its values have yet to be checked."""
    found: MixedModel | None = _restored(
        MixedModel | None, archive.details.get(_NAME), _NAME, archive.arrays
    )
    return found


def _described(value: Any, path: str, arrays: Arrays) -> Any:
    """`value` as JSON. An array goes into `arrays`, and is described by the order of its axes."""
    if isinstance(value, np.ndarray):
        # The order in memory decides that of a sum, and so the last bits of a draw.
        axes = np.argsort(np.negative(value.strides), kind="stable").tolist()
        axes = sorted(axes) if value.flags.c_contiguous else axes
        arrays[path] = value.transpose(axes)
        return axes
    if parts := _parts(type(value)):
        value = {name: getattr(value, name) for name in parts}
    if isinstance(value, dict):
        return {str(key): _described(each, f"{path}.{key}", arrays) for key, each in value.items()}
    if isinstance(value, tuple):
        return [_described(each, f"{path}.{at}", arrays) for at, each in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _restored(kind: Any, about: Any, path: str, arrays: Arrays) -> Any:
    """The value with the annotation `kind` that `_described` gave as `about`."""
    if kind in (str, int, bool):
        return _typed(about, kind)
    if kind is float:
        return float(_typed(about, float, int))
    origin, within = get_origin(kind), get_args(kind)
    if origin is UnionType and within[1:] == (NoneType,):
        return None if about is None else _restored(within[0], about, path, arrays)
    if origin is tuple:
        items = enumerate(_typed(about, list))
        return tuple(_restored(within[0], each, f"{path}.{at}", arrays) for at, each in items)
    if origin is dict:
        return {
            within[0](key): _restored(within[1], each, f"{path}.{key}", arrays)
            for key, each in _typed(about, dict).items()
        }
    if parts := _parts(kind):
        return kind(**{n: _restored(k, about[n], f"{path}.{n}", arrays) for n, k in parts.items()})
    # Numba would compile the kernels again for an array that is read-only or out of line.
    array = np.require(arrays[path], requirements=["ALIGNED", "WRITEABLE"])
    return array.transpose(np.argsort(_typed(about, list)))


def _parts(kind: Any) -> dict[str, Any]:
    """The annotations of a dataclass's or a named tuple's fields. Anything else has none."""
    names = [each.name for each in fields(kind)] if is_dataclass(kind) else []
    names += getattr(kind, "_fields", [])
    hints = get_type_hints(kind) if names else {}
    return {name: hints[name] for name in names}


def _typed(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"a {type(value).__name__} is in place of a {kinds[0].__name__}")
    return value
