# SPDX-License-Identifier: MIT
"""A damaged image is never clean while its key is still in the file."""

import pytest

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.scanners.images import open_image
from keytrace.scanners.scan import scan
from tests.fuzz.image_corpus import KEY, NAMES, RAM, WRAPPERS, sample
from tests.fuzz.mutations import garble
from tests.owners.containers import write_vmware

SECRETS = [Secret("key", KEY)]
SECTOR = 512
SIGNATURE_SIZE = 16
PIECE = 4 << 20


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    """Compiling and importing do not count against a case."""
    for name in ("hibernation-lzo", "windows"):
        (path := tmp_path_factory.mktemp("warm") / name).write_bytes(sample(name).data[:-1])
        scan(path, SECRETS)


def outcome(path, generator):
    """Reading is much quicker than scanning, and settles most cases."""
    try:
        if generator.random() > 0.02:
            with open_image(path) as image:
                shows_key = [KEY in piece for piece in pieces(image)]
            if any(shows_key) or image.problems:
                return "leak" if any(shows_key) else "inconclusive"
        return scan(path, SECRETS, threads=1).verdict
    except KeytraceError:
        return "refused"


def pieces(image):
    for extent in image.extents:
        assert extent.size > 0 and 0 <= extent.address <= (1 << 64) - extent.size
        for offset in range(0, extent.size, PIECE):
            piece = bytearray(min(PIECE, extent.size - offset))
            extent.read_into(offset, memoryview(piece))
            yield piece


def still_holds_key(name, data):
    original = sample(name)
    at = data.find(original.stored_key)
    if at < 0 or KEY in data:
        return KEY in data
    if original.needs_signature:
        before, after = (int.from_bytes(each[:SIGNATURE_SIZE]) for each in (original.data, data))
        return (before ^ after).bit_count() <= 1
    # No disk moves a chunk by part of a sector.
    return at % SECTOR == 0


@pytest.mark.parametrize("name", NAMES)
def test_damaged_image_is_not_clean(fuzz, tmp_path, name):
    original, path = sample(name), tmp_path / "image"
    # Linux wrote this one, around a key of its own.
    assert still_holds_key(name, original.data) or name == "hibernation-real"

    def check(generator):
        data = garble(generator, original.data, original.fields)
        is_stream = generator.random() < 0.2
        path.write_bytes(WRAPPERS["zstd"](data) if is_stream else data)
        verdict = outcome(path, generator)
        assert not (verdict == "clean" and still_holds_key(name, data)), "a false clean"
        return verdict

    fuzz(check, cases=6 if "real" in name or "windows" in name else 30)


def test_damaged_vmware_snapshot_hides_nothing_in_its_ram(fuzz, tmp_path):
    write_vmware(path := tmp_path / "vm.vmsn", RAM)
    snapshot = path.read_bytes()

    def check(generator):
        path.write_bytes(data := garble(generator, snapshot, [range(4, len(snapshot))]))
        verdict = outcome(path, generator)
        assert verdict != "clean" or data[:4] != snapshot[:4], "a false clean"
        return verdict

    fuzz(check, cases=20)
