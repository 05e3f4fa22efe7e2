"""The saved-file format: safetensors, with one versioned and checksummed JSON description."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from restive._runtime.errors import InputError

VERSION = 2
_METADATA_KEY = "restive"
_LENGTH_BYTES = 8
# The details are stored as an array of bytes, because safetensors limits its header to 100 MB.
_DETAILS = "details"

Arrays = dict[str, NDArray[Any]]


@dataclass
class Archive:
    """What a file holds: its `kind`, named arrays, and `details` that JSON can express."""

    kind: str
    arrays: Arrays = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    version: int = VERSION


def is_archive(head: bytes) -> bool:
    """Whether a file starts as safetensors does: a 64-bit length under 4 GB, then a brace."""
    return head[4 : _LENGTH_BYTES + 1] == b"\0\0\0\0{"


def pack(archive: Archive) -> bytes:
    details = json.dumps(archive.details, allow_nan=False, separators=(",", ":")).encode()
    # safetensors copies an array's memory as it lies, whatever its strides.
    arrays = {
        name: np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
        for name, array in archive.arrays.items()
    }
    arrays[_DETAILS] = np.frombuffer(details, dtype=np.uint8)
    about = {"version": archive.version, "kind": archive.kind}
    about["sha256"] = _checksum(archive.kind, arrays)
    return safetensors.numpy.save(arrays, metadata={_METADATA_KEY: json.dumps(about)})


def unpack(content: bytes, name: str) -> Archive:
    """Open the `content` of the file called `name`, after checking its version and checksum."""
    try:
        about = _description(content, name)
        arrays = safetensors.numpy.load(content)
        if about["sha256"] != _checksum(about["kind"], arrays):
            raise damaged(name, "its contents do not match its checksum")
        details = json.loads(arrays.pop(_DETAILS).tobytes())
        return Archive(str(about["kind"]), arrays, details, about["version"])
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise damaged(name, "it has been cut short or altered") from None


def damaged(name: str, cause: str) -> InputError:
    return InputError(f"{name} is damaged: {cause}. Restore it from a copy, or save it again.")


def _description(content: bytes, name: str) -> dict[str, Any]:
    # safetensors gives the metadata only of a file that it opens itself, which a pipe cannot be.
    length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = dict(json.loads(content[_LENGTH_BYTES : _LENGTH_BYTES + length]))
    metadata = header.get("__metadata__") or {}
    if _METADATA_KEY not in metadata:
        raise InputError(
            f"{name} is a safetensors file, but not one that restive saved. "
            "Give a file written by `restive fit` or restive.save."
        )
    about = dict(json.loads(metadata[_METADATA_KEY]))
    if about["version"] > VERSION:
        raise InputError(
            f"{name} has format version {about['version']}, and this release reads up to "
            f"version {VERSION}. Upgrade restive to open it."
        )
    if about["version"] < 1:
        raise damaged(name, "it has no valid format version")
    return about


def _checksum(kind: str, arrays: Arrays) -> str:
    names = sorted(arrays)
    layout = [[name, arrays[name].dtype.str, arrays[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([kind, layout]).encode())
    for name in names:
        digest.update(arrays[name].data)
    return digest.hexdigest()
