# SPDX-License-Identifier: MIT
"""Takes a capture off a raw disk or a connection, checks it, and saves it with its record."""

import hashlib
import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from keytrace.errors import KeytraceError
from keytrace.harness.capture.record import BLOCK, RECORD_SIZE, CaptureRecord, record_path
from keytrace.private_file import new_private_file
from keytrace.scanners.images.formats.lime import SIGNATURE
from keytrace.scanners.images.ranges import HEADER_SIZE, parse_range

log = logging.getLogger(__name__)

ACCEPTED = b"Y"  # as in destination.c
PATIENCE_SECONDS = 120
CHUNK = 2**20


def receive_from_disk(disk: Path, image: Path) -> CaptureRecord:
    with disk.open("rb") as stream, _new_files(image) as files:
        return _save(stream, str(disk), *files)


def receive_over_tcp(endpoint: str, image: Path) -> CaptureRecord:
    """From the first sender to connect. Port 0 stands for any free port."""
    host, _, port = endpoint.rpartition(":")
    try:
        address = (str(ipaddress.IPv4Address(host)), range(2**16).index(int(port)))
    except ValueError:
        raise KeytraceError(
            f"{endpoint!r} is not an IPv4 address and port, such as 192.0.2.1:4444."
        ) from None
    with _new_files(image) as files:
        with socket.create_server(address) as server:
            log.info("listening on %s:%d", *server.getsockname())
            connection, (sender, _) = server.accept()
        log.info("receiving from %s", sender)
        connection.settimeout(PATIENCE_SECONDS)
        with connection, connection.makefile("rb") as stream:
            record = _save(stream, f"the stream from {sender}", *files)
            # The capture is whole and may be the only one, even if the sender has gone since.
            with suppress(OSError):
                connection.sendall(ACCEPTED)
    return record


@contextmanager
def _new_files(image: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    with new_private_file(image) as contents, new_private_file(record_path(image)) as record:
        yield contents, record


def _save(stream: BufferedIOBase, origin: str, image: BinaryIO, notes: BinaryIO) -> CaptureRecord:
    def read(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise KeytraceError(
                f"{origin} ends after {image.tell() + len(data):,} bytes; "
                "the capture was cut short. Capture again."
            )
        return data

    digest = hashlib.sha256()

    def keep(data: bytes) -> None:
        digest.update(data)
        image.write(data)

    while found := parse_range(header := read(HEADER_SIZE), SIGNATURE):
        keep(header)
        for done in range(0, found.size, CHUNK):
            keep(read(min(CHUNK, found.size - done)))
    if not (size := image.tell()):
        raise KeytraceError(f"{origin} does not start with a LiME capture.")

    padding = -size % BLOCK
    rest = header + read(padding + RECORD_SIZE - HEADER_SIZE)
    record = CaptureRecord.parse(rest[padding:], origin)
    if not record.describes(size, digest.hexdigest()):
        raise KeytraceError(
            f"{origin} does not match the size and digest in its record. Capture again."
        )
    notes.write(rest[padding:].rstrip(b"\0"))
    for file in (image, notes):
        file.flush()
        os.fsync(file.fileno())
    return record
