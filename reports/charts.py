# SPDX-License-Identifier: MIT
"""The numbers behind the page's two small charts."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from keytrace.model.results import Checkpoint
from keytrace.model.scan_result import SecretReport
from keytrace.reports.table import DISK_MEDIA, size_text
from keytrace.scanners.known.odds import chance_of_match

LENGTHS = range(1, 13)
"""The last one stands for all longer ones too."""
MAP_SLICES = 64


@dataclass(frozen=True)
class ChanceChart:
    secret: SecretReport
    """The one with the longest match."""
    shares: list[float]
    """For each of LENGTHS, how often it is the longest match in random data of this size."""


def chance_chart(seen: Checkpoint) -> ChanceChart | None:
    searched = [secret for secret in seen.secrets if secret.distinctive and secret.size]
    if not searched or not seen.bytes_scanned:
        return None
    secret = max(searched, key=lambda each: each.longest_match)
    at_least = [chance_of_match(length, seen.bytes_scanned, secret.size) for length in LENGTHS]
    shares = [this - longer for this, longer in zip(at_least, [*at_least[1:], 0], strict=True)]
    return ChanceChart(secret, shares)


@dataclass(frozen=True)
class MemoryMap:
    space: str
    end: str
    slices: dict[int, int]
    """How many findings lie in each of MAP_SLICES equal parts."""


def memory_maps(seen: Checkpoint, ram_bytes: int) -> list[MemoryMap]:
    """One for each address space in which a traced key was found."""
    addresses = defaultdict(list)
    for found in seen.findings:
        if found.address is not None and found.secret:
            addresses[found.layer].append(found.address)
    maps = []
    for layer, places in addresses.items():
        on_disk = seen.medium in DISK_MEDIA
        end = max(ram_bytes or seen.bytes_scanned, 1)
        while end <= max(places):
            end *= 2
        space = f"the {layer} layer" if layer else "the disk" if on_disk else "physical memory"
        slices = Counter(place * MAP_SLICES // end for place in places)
        maps.append(MemoryMap(space, size_text(end), dict(sorted(slices.items()))))
    return maps
