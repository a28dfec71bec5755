# SPDX-License-Identifier: MIT
"""Searches each dump, disk and excerpt for the known forms of the secrets."""

import asyncio
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path

from keytrace.harness.machine.evidence import Evidence, Excerpts, Fragment, ImageFile, RamDump
from keytrace.model.finding import AnyFinding, InRegister, KeyMatch
from keytrace.model.observation import Observation, controlled
from keytrace.model.results import Figures
from keytrace.model.scan_result import ScanResult
from keytrace.model.secret import Secret
from keytrace.model.verdict import Grounds
from keytrace.scanners.engine.listing import MAX_FINDINGS
from keytrace.scanners.images import open_image
from keytrace.scanners.images.source import FILE_LAYER
from keytrace.scanners.known.register_copies import CONVINCING, register_copies
from keytrace.scanners.owners import name_owners
from keytrace.scanners.scan import scan
from keytrace.scanners.structures.aeskeyfind import Aeskeyfind
from keytrace.scanners.verdict import scan_grounds
from keytrace.scenarios.detectors import Detector

# The image layers in which the canary has to show, where there is more than the main one.
CANARY_LAYERS = {"hibernation": ["", "hibernation"]}
# Where fewer of the canaries that were spread over RAM are left, a key was more likely lost too.
CANARY_SHARE_NEEDED = 0.5

_aeskeyfind = Aeskeyfind()


@dataclass(frozen=True, repr=False)
class Sought:
    """What an image is searched for. A lab can declare it for its own machine."""

    secrets: Sequence[Secret]
    canary: bytes
    markers: Mapping[str, bytes] = field(default_factory=dict)
    key_registers: Mapping[str, int] = field(default_factory=dict)


class Snapshots(Detector):
    async def look(self, evidence: Evidence, secrets: Sequence[Secret]) -> Observation | None:
        trial = self.plan.trial
        if isinstance(evidence, ImageFile):
            sought = Sought(secrets, self.guest.canary, trial.markers(), trial.key_registers())
            return await asyncio.to_thread(search_image, evidence, sought, self.plan.system.vmlinux)
        if isinstance(evidence, Excerpts):
            return await asyncio.to_thread(_search_excerpts, evidence, secrets)
        return None


def search_image(evidence: ImageFile, sought: Sought, vmlinux: Path | None = None) -> Observation:
    with open_image(evidence.image) as image:
        # A dump's notes hold general registers, where a key may rightly be in mid-operation.
        image.extents = (extent for extent in image.extents if extent.layer != FILE_LAYER)
        result = scan(image, sought.secrets, markers={**sought.markers, "canary": sought.canary})
    copies = _copied_key_registers(evidence.image, sought)
    findings = [*(each.model_copy(update={"image": None}) for each in result.findings), *copies]
    problem = name_owners(findings, evidence.image, vmlinux, sought.secrets) if vmlinux else None
    keys = _aeskeyfind.keys_in(evidence.image)
    recovered = any(key in each.value for key in keys for each in sought.secrets)
    leaks = ["copies of the key registers were found"] * bool(copies)
    leaks += ["aeskeyfind recovered the key"] * recovered

    markers = {name: any(result.markers[name].values()) for name in sought.markers}
    canaries, measures = result.markers["canary"], {}
    controls = {"canary": all(map(canaries.get, CANARY_LAYERS.get(evidence.medium, [""])))}
    if planted := evidence.measures.get("canaries_planted"):
        measures["canaries_found"] = min(canaries.get("", 0), planted)
        controls["most_canaries"] = measures["canaries_found"] >= CANARY_SHARE_NEEDED * planted
    if evidence.medium == "ram":
        controls |= markers
    if isinstance(evidence, RamDump) and evidence.on_chip:
        on_chip = search_fragments(evidence.on_chip, sought.secrets).figures.secrets
        shown_there = sum(0 < each.shortest_detectable <= each.longest_match for each in on_chip)
        measures["secrets_found_on_chip"] = shown_there
        controls["every_secret_on_chip"] = shown_there == len(sought.secrets)
    figures = Figures(
        measures=measures, markers=markers, aeskeyfind=recovered, owner_problem=problem
    )
    return _observed(result, findings) | Observation(Grounds(leaks, controls=controls), figures)


def search_fragments(
    fragments: Sequence[Fragment], secrets: Sequence[Secret], are_registers: bool = False
) -> Observation:
    """They are laid side by side and searched like memory."""
    if not fragments:
        return Observation()
    result = scan(b"".join(each.contents for each in fragments) or b"\0", secrets, raw=True)
    ends = list(accumulate(len(each.contents) for each in fragments))
    findings: list[AnyFinding] = []
    for found in result.findings:
        where = fragments[bisect_right(ends, found.address or 0)].where
        findings.append(
            InRegister(where=where, secret=found.secret, length=found.length, form=found.what)
            if are_registers
            else found.model_copy(update={"where": where, "address": None, "image": None})
        )
    return _observed(result, findings)


def _search_excerpts(evidence: Excerpts, secrets: Sequence[Secret]) -> Observation:
    seen = search_fragments(evidence.fragments, secrets, evidence.medium == "registers")
    if evidence.must_show_key is None:
        return seen
    shown = search_fragments(evidence.must_show_key, secrets).grounds.leaks
    return seen | controlled({"key_found_where_it_belongs": bool(shown)})


def _observed(result: ScanResult, findings: list[AnyFinding]) -> Observation:
    figures = Figures(
        bytes_scanned=sum(image.bytes_scanned for image in result.images),
        secrets=result.secrets,
        findings=findings,
        findings_omitted=result.findings_omitted,
    )
    return Observation(scan_grounds(result.images, result.secrets, result.findings), figures)


def _copied_key_registers(path: Path, sought: Sought) -> list[KeyMatch]:
    """A scan finds the wider registers itself, as words of the key."""
    narrow = [value for value in sought.key_registers.values() if 0 < value < 2**32]
    if len(narrow) < CONVINCING:
        return []
    with open_image(path) as image:
        return [
            KeyMatch(**vars(found), secret=sought.secrets[0].name, form="as its registers hold it")
            for found in islice(register_copies(image, narrow), MAX_FINDINGS)
        ]


DETECTOR = Snapshots
