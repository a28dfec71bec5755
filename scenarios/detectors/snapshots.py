# SPDX-License-Identifier: MIT
"""Turns the evidence of one checkpoint into findings and a verdict."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Protocol

from keytrace.harness.machine.evidence import Evidence, Fragment, Registers
from keytrace.harness.machine.registers import fragments_of
from keytrace.model.finding import Finding, ScanResult
from keytrace.model.results import Checkpoint
from keytrace.model.secret import Secret
from keytrace.scanners.engine.listing import MAX_FINDINGS
from keytrace.scanners.images import open_image
from keytrace.scanners.images.source import FILE_LAYER
from keytrace.scanners.known.register_copies import CONVINCING, register_copies
from keytrace.scanners.owners import name_owners
from keytrace.scanners.scan import scan
from keytrace.scanners.structures.aeskeyfind import Aeskeyfind
from keytrace.targets.sdk.target import Expectation

# The image layers in which the canary has to show, where there is more than the main one.
CANARY_LAYERS = {"hibernation": ["", "hibernation"]}
# A key register may hold only 16 bits of a key, and one or two such values turn up by chance.
KEY_REGISTERS_THAT_CONVINCE = 3
# Where fewer of the canaries that were spread over RAM are left, a key was more likely lost too.
CANARY_SHARE_NEEDED = 0.5

_aeskeyfind = Aeskeyfind()


class Traced(Protocol):
    """The part of a trial that judging needs, which a lab can also declare for its own machine."""

    @property
    def secrets(self) -> Sequence[Secret]: ...

    def markers(self) -> Mapping[str, bytes]: ...

    def key_registers(self) -> Mapping[str, int]: ...


def judge(
    evidence: Evidence,
    trial: Traced,
    canary: bytes,
    expected: Expectation,
    vmlinux: Path | None = None,
) -> Checkpoint:
    markers = trial.markers() if evidence.image else {}
    if evidence.image:
        result = _scan_image(evidence.image, trial, {**markers, "canary": canary})
    else:
        result = _scan_fragments(evidence.fragments or [], trial, evidence.medium)
    checkpoint = Checkpoint(
        name=evidence.checkpoint,
        medium=evidence.medium,
        verdict=result.verdict,
        expected=expected,
        reason=result.reason,
        controls={"every_byte_read": not any(image.problems for image in result.images)},
        measures=dict(evidence.measures),
        bytes_scanned=sum(image.bytes_scanned for image in result.images),
        secrets=result.secrets,
        markers={name: any(result.markers[name].values()) for name in markers},
        findings=[finding.model_copy(update={"image": None}) for finding in result.findings],
        findings_omitted=result.findings_omitted,
    )
    controls = dict(evidence.controls)

    if evidence.image and (copies := _copied_key_registers(evidence.image, trial)):
        checkpoint.findings += copies
        _convict(checkpoint, "copies of the key registers were found")
    if evidence.image and vmlinux and vmlinux.is_file():
        found_here = checkpoint.findings
        checkpoint.owner_problem = name_owners(found_here, evidence.image, vmlinux, trial.secrets)
    if evidence.image:
        keys = _aeskeyfind.keys_in(evidence.image)
        checkpoint.aeskeyfind = any(key in each.value for key in keys for each in trial.secrets)
        if checkpoint.aeskeyfind:
            _convict(checkpoint, "aeskeyfind recovered the key")
        layers = CANARY_LAYERS.get(evidence.medium, [""])
        controls["canary"] = all(result.markers["canary"].get(layer) for layer in layers)
        if planted := evidence.measures.get("canaries_planted"):
            found = min(result.markers["canary"].get("", 0), planted)
            checkpoint.measures["canaries_found"] = found
            controls["most_canaries"] = found >= CANARY_SHARE_NEEDED * planted
    if evidence.medium == "ram":
        controls |= checkpoint.markers
    if evidence.must_show_key is not None:
        shown = _scan_fragments(evidence.must_show_key, trial, evidence.medium)
        controls["key_found_where_it_belongs"] = shown.verdict == "leak"
    if evidence.on_chip:
        on_chip = _scan_fragments(evidence.on_chip, trial, evidence.medium).secrets
        shown_there = sum(0 < each.shortest_detectable <= each.longest_match for each in on_chip)
        checkpoint.measures["secrets_found_on_chip"] = shown_there
        controls["every_secret_on_chip"] = shown_there == len(trial.secrets)

    in_registers = []
    if evidence.powered_down and evidence.registers:
        in_registers = _left_after_sleep(evidence.registers, trial)
    elif evidence.medium == "saved-registers" and checkpoint.verdict != "leak":
        in_registers = _saved_key_registers(evidence.fragments or [], trial)
    if in_registers:
        checkpoint.findings += in_registers
        _convict(checkpoint, f"key material is in {in_registers[0].where}")

    checkpoint.apply_controls(controls)
    return checkpoint


def holding_key(cpus: list[Registers], trial: Traced) -> list[list[str]]:
    """For each CPU, the key registers that hold their part. Zero is padding, and no part."""
    parts = {name: value for name, value in trial.key_registers().items() if value}
    return [[name for name, value in parts.items() if cpu.get(name) == value] for cpu in cpus]


def _convict(checkpoint: Checkpoint, reason: str) -> None:
    if checkpoint.verdict != "leak":
        checkpoint.verdict, checkpoint.reason = "leak", reason


def _scan_image(path: Path, trial: Traced, markers: dict[str, bytes]) -> ScanResult:
    with open_image(path) as image:
        # A dump's notes hold general registers, where a key may rightly be in mid-operation.
        image.extents = (extent for extent in image.extents if extent.layer != FILE_LAYER)
        return scan(image, trial.secrets, markers=markers)


def _scan_fragments(fragments: Sequence[Fragment], trial: Traced, medium: str) -> ScanResult:
    """They are laid side by side and searched like memory."""
    result = scan(b"".join(each.contents for each in fragments) or b"\0", trial.secrets, raw=True)
    ends = list(accumulate(len(each.contents) for each in fragments))
    for found in result.findings:
        found.where = fragments[bisect_right(ends, found.address or 0)].where
        found.address = found.image = None
        if medium == "registers":
            found.kind = "register"
    if not fragments:
        result.verdict, result.reason = "inconclusive", "there was nothing to search"
    return result


def _left_after_sleep(cpus: list[Registers], trial: Traced) -> list[Finding]:
    findings, others = [], []
    for number, (cpu, held) in enumerate(zip(cpus, holding_key(cpus, trial), strict=True)):
        where, secret = f"of CPU {number}", trial.secrets[0].name
        findings += [
            Finding(kind="register", where=f"{name} {where}", secret=secret) for name in held
        ]
        others += fragments_of({name: cpu[name] for name in cpu if name not in held}, where)
    found = _scan_fragments(others, trial, "registers").findings
    return findings + [finding for finding in found if finding.secret]


def _copied_key_registers(path: Path, trial: Traced) -> list[Finding]:
    """A scan finds the wider registers itself, as words of the key."""
    narrow = [value for value in trial.key_registers().values() if 0 < value < 2**32]
    if len(narrow) < CONVINCING:
        return []
    with open_image(path) as image:
        return [
            Finding(
                kind="key-match",
                address=found.address,
                layer=found.layer,
                length=found.length,
                secret=trial.secrets[0].name,
                form="as its registers hold it",
                pieces=found.registers,
            )
            for found in islice(register_copies(image, narrow), MAX_FINDINGS)
        ]


def _saved_key_registers(frames: Sequence[Fragment], trial: Traced) -> list[Finding]:
    """Copies of key registers that each hold too little of the key for a scan to notice."""
    findings = [
        Finding(kind="register", where=frame.where, secret=trial.secrets[0].name, form=name)
        for name, value in trial.key_registers().items()
        for frame in frames
        if value and value in memoryview(frame.contents).cast("Q")
    ]
    convincing = len({found.form for found in findings}) >= KEY_REGISTERS_THAT_CONVINCE
    return findings if convincing else []
