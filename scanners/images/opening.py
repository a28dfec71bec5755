# SPDX-License-Identifier: MIT
"""From a path to an Image: open it, unwrap it, pick its format, and account for every byte."""

import importlib
import io
import os
import pkgutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import BinaryIO

from keytrace.errors import KeytraceError
from keytrace.scanners.images import formats
from keytrace.scanners.images.digest import watch_digest
from keytrace.scanners.images.format import HEAD_SIZE, Format, Wrapper
from keytrace.scanners.images.formats.swap import headerless
from keytrace.scanners.images.image import Extent, Image
from keytrace.scanners.images.limits import PartCount
from keytrace.scanners.images.problems import Damage, Problems
from keytrace.scanners.images.source import (
    BLOCK_SIZE,
    FILE_LAYER,
    Source,
    StoredSource,
    StreamSource,
)
from keytrace.scanners.images.spool import spool
from keytrace.scanners.images.storage import FileStorage, MemoryStorage, Storage

MAX_WRAPPERS = 4

_RAW = Format(
    "raw",
    matches=lambda head: True,
    read=lambda source: source.take_rest(""),
    measure=lambda source: source.size,
)
_UNRECOGNISED = replace(_RAW, read=headerless.read)


@contextmanager
def open_image(
    path: str | os.PathLike[str], *, raw: bool = False, random_access: bool = False
) -> Iterator[Image]:
    """Open a file, a block device or "-" (stdin). `raw` takes the bytes as they are.

    `random_access` is for a caller that keeps the extents, which from a stream would fill memory.
    """
    name = os.fspath(path)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise KeytraceError("nothing is piped to stdin. Pipe an image in, or name a file.")
        yield _identify(name, _stream(sys.stdin.buffer, Problems("stdin")), raw, random_access)
        return
    problems = Problems(name)
    with _open_file(name) as file:
        if size := _size(file):
            storage = FileStorage(file.fileno(), size, problems)
            image = _identify(name, StoredSource(storage, problems), raw, random_access)
            image.extents = chain(image.extents, _check_growth(file, size, problems))
            yield image
        else:
            yield _identify(name, _stream(file, problems), raw, random_access)


def image_from_bytes(data: bytes, name: str, *, raw: bool = False) -> Image:
    """Open an image that is held in memory.

    `raw` is for a blob that is no image, such as registers or a log, and may rightly be blank.
    """
    source = StoredSource(MemoryStorage(data), Problems(name))
    if raw or not data:
        return Image(name, _RAW.name, _RAW.read(source), len(data), may_be_blank=True)
    return replace(_identify("", source, raw=False, random_access=False), path=name)


def _open_file(name: str) -> io.FileIO:
    try:
        return io.FileIO(name)
    except OSError as error:
        raise KeytraceError(
            f"cannot open {name}: {error.strerror}. Name an image file or device that you may read."
        ) from error


def _size(file: io.FileIO) -> int:
    """Zero for what must be read in order: pipes, character devices and most of /proc."""
    status = os.fstat(file.fileno())
    return file.seek(0, os.SEEK_END) if stat.S_ISBLK(status.st_mode) else status.st_size


def _check_growth(file: io.FileIO, size: int, problems: Problems) -> Iterator[Extent]:
    if _size(file) > size:
        problems.report("grew while it was read. Scan it when the capture has finished.")
    yield from ()


def _stream(file: BinaryIO, problems: Problems) -> Source:
    def blocks() -> Iterator[bytes]:
        try:
            # os.read raises where a non-blocking pipe runs dry; file.read would look like the end.
            while block := os.read(file.fileno(), BLOCK_SIZE):
                yield block
        except OSError as error:
            problems.report(f"cannot be read to its end: {error.strerror}. Scan a copy of it.")

    return StreamSource(blocks(), problems)


@cache
def _known_formats() -> list[Format | Wrapper]:
    modules = pkgutil.iter_modules(formats.__path__, f"{formats.__name__}.")
    found = chain.from_iterable(importlib.import_module(m.name).FORMATS for m in modules)
    return [*sorted(found, key=lambda known: known.last_resort), _UNRECOGNISED]


def _identify(path: str, source: Source, raw: bool, random_access: bool) -> Image:
    wrappers: list[tuple[Wrapper, Source]] = []
    outermost = source
    found = _recognise(source, raw)
    while isinstance(found, Wrapper):
        if len(wrappers) == MAX_WRAPPERS:
            raise KeytraceError(
                f"{source.problems.image_name} is packed more than {MAX_WRAPPERS} times. "
                "Unpack it first."
            )
        source = spool(source) if found.random_access else source
        inner = found.unwrap(source)
        if inner.peek(1) or not (source.problems.messages or source.peek(1)):
            wrappers.append((found, source))
            source, found = inner, _recognise(inner, raw)
        else:
            found = _give_up(found, source)
    names = tuple(wrapper.name for wrapper, _ in wrappers)
    check_digest = () if raw else watch_digest(path, names, source)
    source = spool(source) if found.random_access or random_access else source
    if isinstance(source, StoredSource):
        source.reopen = partial(_reopen, source.storage, source.problems.image_name, [])
    elif isinstance(outermost, StoredSource):
        steps = [wrapper for wrapper, _ in wrappers]
        source.reopen = partial(_reopen, outermost.storage, source.problems.image_name, steps)
    extents = chain(
        _read(found, source),
        _leftovers(source, found.name, FILE_LAYER),
        *(_leftovers(outer, wrapper.name, wrapper.name) for wrapper, outer in reversed(wrappers)),
        check_digest,
    )
    if (size := found.measure(source)) is not None:
        size += sum(extent.size for _, outer in wrappers for extent in outer.set_aside)
    return Image(path, found.name, extents, size, source.problems.messages, names)


def _reopen(storage: Storage, name: str, wrappers: list[Wrapper]) -> StoredSource:
    """Its problems are those of the first reading, and are not listed again."""
    source: Source = StoredSource(storage, Problems(name))
    for wrapper in wrappers:
        source = wrapper.unwrap(spool(source) if wrapper.random_access else source)
    return spool(source)


def _recognise(source: Source, raw: bool) -> Format | Wrapper:
    head = bytes(source.peek(HEAD_SIZE))
    if not head and not source.problems.messages:
        raise KeytraceError(
            f"{source.problems.image_name} is empty. Check for a full disk and capture again."
        )
    if raw:
        return _RAW
    for known in _known_formats():
        if known.resembles(head) and not known.matches(head):
            source.problems.report(
                f"seems to be {known.name} with a damaged signature, so it was not decompressed. "
                "Copy it again or, if it is plain bytes, scan it with --raw."
            )
    return next(known for known in _known_formats() if known.matches(head))


def _give_up(wrapper: Wrapper, source: Source) -> Format:
    """Nothing came out of the wrapper, so this may be raw memory that only starts like one."""
    source.problems.report(
        f"starts like {wrapper.name}, but nothing could be unpacked, so it was scanned as plain "
        "bytes. If that is what it is, scan it with --raw."
    )
    if isinstance(source, StoredSource):
        source.position = 0
    return _RAW


def _read(found: Format, source: Source) -> Iterator[Extent]:
    try:
        parts = PartCount(source.problems, "ranges")
        for extent in found.read(source):
            if not found.limits_its_ranges:
                parts.add(extent.size)
            yield extent
    except Damage as damage:
        source.problems.report(str(damage))
        yield from source.take_rest(FILE_LAYER)


def _leftovers(source: Source, format_name: str, layer: str) -> Iterator[Extent]:
    """Scan what a reader left unread, unless it is only padding."""
    yield from source.set_aside
    end = source.position
    while (block := source.peek(BLOCK_SIZE)) and block == bytes(len(block)):
        source.skip(len(block))
    if block:
        source.problems.report(
            f"is not valid {format_name} from offset {end:#x} on, so the rest was scanned as "
            "plain bytes. If all of it is plain bytes, scan it with --raw."
        )
        yield from source.take_rest(layer)
