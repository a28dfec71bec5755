# SPDX-License-Identifier: MIT
"""An image of each format with the samples' key in it, and where its fields are."""

import bz2
import gzip
import lzma
import re
import struct
import zlib
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cramjam

from tests.owners.containers import bitmap_dump, crash_dump
from tests.scanners.images import test_elf, test_kdump, test_lime, test_migration, test_swap
from tests.scanners.images.test_headerless import MBR
from tests.scanners.planting import noise

SAMPLES = Path(__file__).parents[1] / "samples"
KEY = (SAMPLES / "keys" / "raw.bin").read_bytes()
PAGE = 4096

# Its pieces come first, so every compressor stores the key as references to them.
_PIECES = b"".join(KEY[at : at + 4] + noise(1, at) for at in range(28, -1, -4))
KEY_PAGE = (bytes(64) + _PIECES + KEY).ljust(PAGE, b"\0")
OTHER_PAGES = [noise(64, seed) * 64 for seed in range(3)]
RAM = {0x1000: OTHER_PAGES[0], 0x100000: OTHER_PAGES[1] + KEY_PAGE, 0x200000: OTHER_PAGES[2]}

WRAPPERS = {
    "gzip": partial(gzip.compress, compresslevel=1, mtime=0),
    "lime-zlib": partial(zlib.compress, wbits=11),
    "zstd": lambda data: bytes(cramjam.zstd.compress(data, 1)),
    "xz": partial(lzma.compress, preset=0),
    "bzip2": partial(bz2.compress, compresslevel=1),
}


class Sample(NamedTuple):
    data: bytes
    fields: list[range]
    stored_key: bytes
    """The least that must be left of the file for the key to be in it."""
    needs_signature: bool = False
    """Nothing but its first bytes tells this format from noise."""


def _file(name):
    data = (SAMPLES / name).read_bytes()
    return lzma.decompress(data) if name.endswith(".xz") else data


def _after(pattern, data, size, before=0):
    starts = (match.start() for match in re.finditer(pattern, data, re.DOTALL))
    return [range(max(0, start - before), start + size) for start in starts]


def _marked(data, pattern, size, before=0):
    return Sample(data, _after(pattern, data, size, before), KEY)


def _avml():
    data = test_lime.avml(RAM)
    stored = bytes(cramjam.snappy.compress(RAM[0x100000]))[18:]
    return Sample(data, _after(b"AVML", data, 56, 8), stored, needs_signature=True)


def _elf(**layout):
    loads = [(test_elf.PT_LOAD, 0, address, data) for address, data in RAM.items()]
    data = test_elf.core([(test_elf.PT_NOTE, 0, 0, noise(99)), *loads], **layout)
    return Sample(data, [range(64), range(52, 288), range(len(data) - 64, len(data))], KEY)


def _kdump(flag):
    pages = [OTHER_PAGES[0], bytes(PAGE), KEY_PAGE, *OTHER_PAGES[1:]]
    data = test_kdump.kdump(dict(zip((1, 2, 3, 9, 20), pages, strict=True)), flag)
    fields = [range(12), range(424, 444), range(PAGE, PAGE + 16), range(4 * PAGE, 4 * PAGE + 4)]
    fields += [range(6 * PAGE, 6 * PAGE + 120)] * 3
    return Sample(data, fields, bytes(test_kdump.COMPRESSORS[flag](KEY_PAGE)), bool(flag))


def _records(log):
    at, fields = PAGE, [range(32)]
    while at < len(log):
        fields.append(range(at, at + 16))
        at += 16 + max(0, struct.unpack_from(">8xq", log, at)[0])
    return fields


def _flattened(inner, cuts):
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    log = test_kdump.flatten(*((start, inner.data[start:end]) for start, end in bounds))
    return inner._replace(data=log, fields=_records(log))


def _qemu_kdump():
    log = _file("qemu.kdump.xz")
    for match in re.finditer(b"\x78\x01", log):
        page = zlib.decompressobj()
        if KEY in page.decompress(log[match.start() :][: 2 * PAGE]):
            stored = log[match.start() :][
                : len(log[match.start() :][: 2 * PAGE]) - len(page.unused_data)
            ]
            break
    else:
        stored = KEY
    records = _records(log)
    return Sample(log, records + [range(r.stop, r.stop + 480) for r in records[1:-1]], stored, True)


def _migration():
    pages = list(
        zip(range(0, 3 * PAGE, PAGE), (OTHER_PAGES[0], KEY_PAGE, OTHER_PAGES[1]), strict=True)
    )
    data = test_migration.stream("pc-q35-7.2", "pc.ram", 3 * PAGE, pages)
    return Sample(data, [range(80), *_after(b"pc.ram", data, 30, 20)], KEY)


def _hibernation(flags, *, resumed=False, before=b""):
    ram = {0x100000: OTHER_PAGES[0] * 31 + KEY_PAGE + bytes(PAGE) + OTHER_PAGES[1] * 34}
    area = test_swap.hibernate(ram, flags)
    area = bytes(test_swap.resume(area) if resumed else area)
    stored = KEY
    if flags != test_swap.UNCOMPRESSED:
        stored = area[4 * PAGE :][: 8 + struct.unpack_from("<Q", area, 4 * PAGE)[0]]
    fields = [*_HIBERNATION_FIELDS, range(4 * PAGE, 4 * PAGE + 16)]
    fields = [range(field.start + len(before), field.stop + len(before)) for field in fields]
    return Sample(before + area, fields + [range(446, 512)] * bool(before), stored)


_HIBERNATION_FIELDS = [
    range(1024, 1032),
    range(4060, PAGE),
    range(PAGE, PAGE + 48),
    range(2 * PAGE - 8, 2 * PAGE),
    range(2 * PAGE + 416, 2 * PAGE + 440),
    range(3 * PAGE, 3 * PAGE + 100),
]


def _wrapped(wrapper):
    data = WRAPPERS[wrapper](test_lime.lime(RAM))
    return Sample(data, [range(32), range(len(data) - 16, len(data))], data[32:-16], True)


_MAKERS = {
    "lime": lambda: _marked(_file("unordered.lime"), b"EMiL", 32),
    "avml": _avml,
    "avml-real": lambda: _marked(_file("ok.avml"), b"AVML", 56, 8),
    "elf": _elf,
    "elf-32-big": partial(_elf, bits=32, order=">"),
    "elf-extended": partial(_elf, extended=True),
    "elf-real": lambda: Sample(_file("qemu.elf.xz"), [range(64), range(64, 600)], KEY),
    **{f"kdump-{flag}": partial(_kdump, flag) for flag in test_kdump.COMPRESSORS},
    "kdump-real": _qemu_kdump,
    "flattened-kdump": lambda: _flattened(_kdump(1), [PAGE, 4 * PAGE, 6 * PAGE, 6 * PAGE + 120]),
    "flattened-elf": lambda: _flattened(_elf(), [64, 288, 2 * PAGE, 3 * PAGE]),
    "migration": _migration,
    "migration-real": lambda: _marked(_file("qemu10.migration.xz"), b"QEVM|pc.ram", 60, 20),
    "hibernation-lzo": partial(_hibernation, test_swap.LZO),
    "hibernation-lz4-resumed": partial(_hibernation, test_swap.LZ4, resumed=True),
    "hibernation-plain": partial(_hibernation, test_swap.UNCOMPRESSED),
    "hibernation-real": lambda: Sample(_file("linux-lzo.hibernation.xz"), _HIBERNATION_FIELDS, KEY),
    "disk": partial(_hibernation, test_swap.LZO, before=MBR + bytes(1024)),
    "windows": lambda: Sample(crash_dump(RAM), [range(0x88, 0xC8), range(0xF98, 0xF9C)], KEY),
    "windows-bitmap": lambda: Sample(bitmap_dump(RAM), [range(8192, 8320)], KEY),
    **{wrapper: partial(_wrapped, wrapper) for wrapper in WRAPPERS},
}
NAMES = list(_MAKERS)


@cache
def sample(name):
    return _MAKERS[name]()
