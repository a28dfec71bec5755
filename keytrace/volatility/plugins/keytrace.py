# SPDX-License-Identifier: LicenseRef-VSL-1.0
"""`vol keytrace.Scan`: keytrace's scanners, over the physical memory of an image that vol opens."""

import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from volatility3.framework import exceptions, interfaces, renderers
from volatility3.framework.configuration import requirements
from volatility3.framework.layers import avml, crash, elf, intel, lime, physical, qemu
from volatility3.framework.renderers import format_hints

from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of
from keytrace.model.finding import KeyStructure
from keytrace.model.scan_result import ScanResult
from keytrace.scanners.images import Extent, Image
from keytrace.scanners.images.physical import PAGE_SIZE
from keytrace.scanners.images.problems import Problems
from keytrace.scanners.images.storage import Storage

# keytrace's own readers say when such an image is damaged, and unpack what Volatility takes for
# a flat file. Either could otherwise make a false "clean".
_READ_BY_KEYTRACE = (
    physical.FileLayer,
    elf.Elf64Layer,
    lime.LimeLayer,
    avml.AVMLLayer,
    qemu.QemuSuspendLayer,
    crash.WindowsCrashDump32Layer,
    crash.WindowsCrashDump64Layer,
)
_COLUMNS = [
    ("Kind", str),
    ("Layer", str),
    ("Address", format_hints.Hex),
    ("Secret", str),
    ("Detail", str),
    ("Owner", str),
    ("Key", str),
]


class Scan(interfaces.plugins.PluginInterface):  # type: ignore[misc]
    """Searches physical memory for known keys, AES schedules and DER private keys."""

    _required_framework_version = (2, 0, 0)
    _version = (1, 0, 0)

    @classmethod
    def get_requirements(cls) -> list[Any]:
        return [
            requirements.TranslationLayerRequirement("primary", "The memory to search"),
            requirements.ListRequirement(
                name="key-file", description="Keys to trace", element_type=str, optional=True
            ),
            requirements.StringRequirement(
                "owners", "The vmlinux that ran, to name each finding's owner", optional=True
            ),
            requirements.BooleanRequirement("show-keys", "Print the keys found", optional=True),
        ]

    def run(self) -> Any:
        try:
            result = self._scan()
        except KeytraceError as error:
            # vol would print a traceback, or ask for a bug report.
            print(f"error: {error}", file=sys.stderr)
            sys.exit(status_of("could not run"))
        absent = renderers.NotApplicableValue()
        rows = ([absent if cell is None else cell for cell in row] for row in _rows(result))
        return renderers.TreeGrid(_COLUMNS, ((0, row) for row in rows))

    def _scan(self) -> ScanResult:
        # vol imports every plugin for every command, and only this one should pay for Numba.
        from keytrace.scanners.keyfile import read_key_files
        from keytrace.scanners.scan import scan

        layer = self.context.layers[self.config["primary"]]
        while isinstance(layer, intel.Intel):
            layer = self.context.layers[layer.config["memory_layer"]]
        return scan(
            self._local_file(layer) or _image_of(layer),
            read_key_files(map(Path, self.config.get("key-file") or ())),
            show_keys=bool(self.config.get("show-keys")),
            symbols=self.config.get("owners"),
        )

    def _local_file(self, layer: Any) -> str | None:
        while type(layer) in _READ_BY_KEYTRACE:
            if not layer.dependencies:
                location = urlparse(layer.location)
                return url2pathname(location.path) if location.scheme == "file" else None
            layer = self.context.layers[layer.dependencies[0]]
        return None


class _LayerStorage(Storage):
    """One run of a layer's addresses."""

    def __init__(self, layer: Any, lock: threading.Lock, problems: Problems, run: range) -> None:
        self._layer, self._lock, self._problems = layer, lock, problems
        self._address, self.size = run.start, len(run)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with self._lock:
            buffer[:] = self._read(self._address + offset, len(buffer))

    def _read(self, address: int, size: int) -> bytes:
        """One bad page fails Volatility's whole read, so the rest is sought by halves."""
        try:
            return bytes(self._layer.read(address, size))
        except exceptions.InvalidAddressException:
            if size > PAGE_SIZE:
                half = size // 2
                return self._read(address, half) + self._read(address + half, size - half)
            self._problems.report(f"lacks part of the range at {self._address:#x}. Capture again.")
            return bytes(size)


def _image_of(layer: Any) -> Image:
    start, size = layer.minimum_address, layer.maximum_address + 1 - layer.minimum_address
    is_mapped = isinstance(layer, interfaces.layers.TranslationLayerInterface)
    runs = layer.mapping(start, size, ignore_errors=True) if is_mapped else [(start, size)]
    lock, problems = threading.Lock(), Problems(type(layer).__name__)
    ranges = [range(run[0], run[0] + run[1]) for run in runs]
    extents = [Extent(_LayerStorage(layer, lock, problems, r), 0, len(r), r.start) for r in ranges]
    total = sum(extent.size for extent in extents)
    return Image(layer.name, problems.image_name, iter(extents), total, problems.messages)


def _rows(result: ScanResult) -> Iterator[tuple[Any, ...]]:
    """The last row is the verdict, since vol's exit status does not carry one."""

    def note(kind: str, text: str) -> tuple[Any, ...]:
        return kind, None, None, None, text, None, None

    for each in result.findings:
        address = format_hints.Hex(each.address)
        detail = f"{each.secret}: " * bool(each.secret) + each.description
        key = each.key if isinstance(each, KeyStructure) else None
        yield each.kind, each.layer, address, each.secret, detail, each.owner, key
    if result.findings_omitted:
        yield note("omitted", f"{result.findings_omitted:,} more findings")
    for image in result.images:
        yield from (note("problem", problem) for problem in image.problems)
        if image.owner_problem:
            yield note("owners missing", image.owner_problem)
    yield note(result.verdict, result.reason)
