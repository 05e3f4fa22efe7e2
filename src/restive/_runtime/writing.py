"""Writing a file so that a failure leaves the earlier one whole."""

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from restive._runtime.errors import InputError

OTHER_FORMATS = (".ods", ".parquet", ".restive", ".tsv", ".xls")
"""Endings that promise a format in which neither tables nor pages are written."""
_CURES = {
    errno.EACCES: "Choose a file and a folder that you may write to.",
    errno.EISDIR: "Give the name of a file.",
    errno.ELOOP: "Repair the link, or choose another name.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
    errno.ENOENT: "Create its folder first.",
    errno.ENOTDIR: "Choose a path inside a folder.",
    errno.EPERM: "Choose a file and a folder that you may write to.",
    errno.EROFS: "Choose a folder on another disk.",
}
_scratch: set[Path] = set()


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file in one step, keeping its permissions and following links.

    Pipes, devices and the process's own output streams cannot be replaced, and are written to.
    A path that cannot be used raises InputError; a full disk and the like raise OSError.
    """
    with _naming(path):
        existing = _writable_status(path)
        target = Path(os.path.realpath(path))
        if (stream := own_stream(path)) is not None:
            (sys.stdout if stream == 1 else sys.stderr).flush()
            with os.fdopen(stream, "wb", closefd=False) as file:
                file.write(content)
        elif existing and not (stat.S_ISREG(existing.st_mode) and target.exists()):
            Path(path).write_bytes(content)
        else:
            _replace(target, content, existing)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a hopeless path now, before the work that would be written to it."""
    with _naming(path):
        _writable_status(path)


def own_stream(path: str | os.PathLike[str]) -> int | None:
    """1 or 2 if `path` is where standard output or standard error goes, as /dev/stdout is."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(Path(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextlib.contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A file or a folder to remove afterwards, or earlier if the process is stopped."""
    _scratch.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _scratch.discard(path)


def remove_scratch() -> None:
    """For a process that ends without unwinding."""
    for path in _scratch.copy():
        _remove(path)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        (shutil.rmtree if path.is_dir() else os.unlink)(path)


@contextlib.contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make errors name the user's path, not the temporary file's."""
    name = os.fspath(path)
    if not name or "\0" in name:
        raise InputError(f"{name!r} cannot be the name of a file. Give a path to write to.")
    try:
        yield
    except OSError as error:
        if error.errno in _CURES:
            cause = f"{error.strerror}. {_CURES[error.errno]}"
            raise InputError(f"{name} cannot be written: {cause}") from None
        error.filename, error.filename2 = name, None
        raise


def _writable_status(path: str | os.PathLike[str]) -> os.stat_result | None:
    """The status of the file at `path`, or None if it would be new."""
    if Path(path).is_dir() or os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    try:
        status = Path(path).stat()
    except FileNotFoundError:
        Path(os.path.realpath(path)).parent.stat()
        return None
    # Renaming over a read-only file would succeed, against its owner's wish.
    if not os.access(path, os.W_OK) and own_stream(path) is None:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return status


def _replace(target: Path, content: bytes, existing: os.stat_result | None) -> None:
    # A new file's mode comes from the umask. A replacement is private until it has the old mode.
    mode = 0o600 if existing else 0o666
    with scratch(target.with_name(f".restive-{os.urandom(8).hex()}.tmp")) as draft:
        with _new_file(draft, mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if existing:
            _copy_access(existing, draft)
        draft.replace(target)
    _sync_folder(target.parent)


@contextlib.contextmanager
def _new_file(path: Path, mode: int) -> Iterator[BinaryIO]:
    """On Linux the file gets its name only once it is written, so a kill leaves nothing behind."""
    with contextlib.ExitStack() as stack:
        try:
            open_files = os.open("/proc/self/fd", os.O_RDONLY)
            stack.callback(os.close, open_files)
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, mode)
        except (AttributeError, OSError):  # other systems, and disks such as NFS
            descriptor = None
        if descriptor is None:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
        else:
            yield stack.enter_context(os.fdopen(descriptor, "wb"))
            os.link(str(descriptor), path, src_dir_fd=open_files)


def _copy_access(status: os.stat_result, path: Path) -> None:
    # Only root may set the owner, while any member may set the group. Some disks have no modes.
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IMODE(status.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut, on systems that can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
