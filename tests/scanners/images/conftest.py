# SPDX-License-Identifier: MIT
import lzma
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from keytrace.scanners.images import Extent, Image, open_image

SAMPLES = Path(__file__).parents[2] / "samples"


@dataclass
class Contents:
    """All that an image gave, with neighbouring extents joined: {(layer, address): bytes}."""

    image: Image
    runs: dict[tuple[str, int], bytes]

    @property
    def problems(self) -> str:
        return "\n".join(self.image.problems)

    def layer(self, name: str = "") -> dict[int, bytes]:
        return {address: data for (layer, address), data in self.runs.items() if layer == name}

    def find(self, needle: bytes) -> list[tuple[str, int]]:
        return [
            (layer, address + data.find(needle))
            for (layer, address), data in self.runs.items()
            if needle in data
        ]


def _read_extent(extent: Extent) -> bytearray:
    """In two uneven parts and backwards, into a dirty buffer, as the contract allows."""
    data = bytearray(b"\xa5" * extent.size)
    split = extent.size // 3
    extent.read_into(split, memoryview(data)[split:])
    extent.read_into(0, memoryview(data)[:split])
    return data


def _contents(image: Image) -> Contents:
    extents = list(image.extents)
    runs: dict[tuple[str, int], bytearray] = {}
    open_runs: dict[tuple[str, int], bytearray] = {}
    with ThreadPoolExecutor(3) as pool:
        for extent, data in zip(extents, pool.map(_read_extent, extents), strict=True):
            assert extent.size > 0
            assert 0 <= extent.address <= (1 << 64) - extent.size
            if (run := open_runs.pop((extent.layer, extent.address), None)) is None:
                run = runs[extent.layer, extent.address] = bytearray()
            run += data
            open_runs[extent.layer, extent.address + extent.size] = run
    assert image.size in (None, sum(extent.size for extent in extents)) or image.problems
    return Contents(image, {place: bytes(data) for place, data in runs.items()})


@pytest.fixture
def contents() -> Callable[[Image], Contents]:
    return _contents


@pytest.fixture
def read(tmp_path: Path) -> Callable[..., Contents]:
    """Read a path, or bytes by way of a file."""

    def read(image: Path | str | bytes | bytearray, *, raw: bool = False) -> Contents:
        if isinstance(image, bytes | bytearray):
            (tmp_path / "image").write_bytes(image)
            image = tmp_path / "image"
        with open_image(image, raw=raw) as opened:
            return _contents(opened)

    return read


@pytest.fixture
def sample() -> Callable[[str], bytes]:
    def sample(name: str) -> bytes:
        if (SAMPLES / name).exists():
            return (SAMPLES / name).read_bytes()
        return lzma.decompress((SAMPLES / f"{name}.xz").read_bytes())

    return sample


@pytest.fixture
def key() -> bytes:
    return (SAMPLES / "keys" / "raw.bin").read_bytes()


@pytest.fixture
def memory() -> Callable[[int], bytes]:
    """Fresh bytes that compress by about half, as RAM does."""
    generator = random.Random(1)

    def memory(size: int) -> bytes:
        return b"".join(generator.randbytes(64) * 2 for _ in range(size // 128 + 1))[:size]

    return memory


@pytest.fixture
def assert_cuts_are_noticed(read: Callable[..., Contents]) -> Callable[..., None]:
    def check(data: bytes, shortest: int = 32) -> None:
        for size in random.Random(2).sample(range(shortest, len(data)), 20):
            assert read(data[:size]).problems, f"a cut at {size} went unnoticed"

    return check
