# SPDX-License-Identifier: MIT
"""Turns an image that a lab took from its own machine into a cell."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from keytrace.errors import KeytraceError, unknown
from keytrace.harness.capture.record import Canaries, CaptureRecord, record_path
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.scratch import claimed
from keytrace.harness.states import state_names
from keytrace.model.results import FILE_NAME, CellResult, Environment, Results
from keytrace.model.secret import Secret
from keytrace.scanners.keyfile.key import key_of_size
from keytrace.scenarios.detectors.snapshots import judge
from keytrace.scenarios.store.loading import read_results
from keytrace.targets.sdk.key_entry import key_from_record
from keytrace.targets.sdk.target import Target
from keytrace.text import read_line

SCENARIO = "hardware"
CHECKPOINT = "imported"
# No guest can be put through this one.
COLD_BOOT = "cold-boot"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


@dataclass(frozen=True)
class LabSetup:
    """What the lab put into its machine."""

    secrets: Sequence[Secret]
    canaries: Canaries | None = None
    dummy_key: bytes | None = field(default=None, repr=False)

    def markers(self) -> Mapping[str, bytes]:
        return {"dummy_key": self.dummy_key} if self.dummy_key else {}

    def key_registers(self) -> Mapping[str, int]:
        return {}


def enrolled_key(record: Path, secrets: Sequence[Secret]) -> Secret:
    """The key that `cpukey enrol` derived. Its record proves that the machine held this key."""
    text = read_line(record)
    for secret in secrets:
        if secret.kind == "passphrase" and (key := key_from_record(text, secret.value, record)):
            return Secret(record.name, key, key_of_size(key).kind)
    raise KeytraceError(
        f"no --key-file holds the passphrase of {record}. Check it for typing mistakes, "
        "and for the machine's US keyboard layout."
    )


def import_cell(
    image: Path, target: Target, state: str, setup: LabSetup, vmlinux: Path | None = None
) -> CellResult:
    if state not in (states := [*state_names(), COLD_BOOT]):
        raise unknown("state", state, states)
    started = time.monotonic()
    # A passphrase may be gone while the key that was derived from it is not.
    controls = {"key_known": any(secret.kind != "passphrase" for secret in setup.secrets)}
    measures = {"canaries_planted": setup.canaries.planted} if setup.canaries else {}
    evidence = Evidence(CHECKPOINT, "ram", image, controls=controls, measures=measures)
    # With no canary planted, one that cannot be there fails the control.
    canary = setup.canaries.value if setup.canaries else os.urandom(16)
    record, is_original = _record_of(image)
    checkpoint = judge(evidence, setup, canary, target.expects(state, CHECKPOINT, "ram"), vmlinux)
    notes = {"image": image.name}
    if record:
        notes |= {"kernel": record.kernel, "time": record.time.isoformat(), "sha256": record.sha256}
        holds_every_range = checkpoint.bytes_scanned >= sum(each.size for each in record.ranges)
        intact = _has_digest(image, record) if is_original else holds_every_range
        checkpoint.apply_controls(
            {"matches_record": intact, "all_ram_captured": not record.skipped}
        )
    return CellResult(
        scenario=SCENARIO,
        target=target.name,
        state=state,
        hardware=True,
        problem=None,
        seconds=round(time.monotonic() - started, 2),
        notes=notes,
        checkpoints=[checkpoint],
    )


def _record_of(image: Path) -> tuple[CaptureRecord | None, bool]:
    """The record, if keytrace captured the image, and whether the file is the capture itself.

    A capture that was compressed afterwards has a new suffix, and its record the old name.
    """
    unpacked = image.with_suffix("") if image.suffix in COMPRESSED else image
    for capture in (image, unpacked):
        if (path := record_path(capture)).exists():
            return CaptureRecord.parse(path.read_bytes(), path), capture == image
    return None, False


def _has_digest(image: Path, record: CaptureRecord) -> bool:
    with image.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return record.describes(file.tell(), digest)


def load_results(out: Path) -> Results:
    """What the folder holds so far, which may be nothing."""
    if not (path := out / FILE_NAME).exists():
        no_guest = Environment(
            keytrace=version("keytrace"), qemu="", accelerator="", kernel="", cpus=0, memory_mib=0
        )
        return Results(environment=no_guest, cells=[])
    try:
        return read_results(path)
    except KeytraceError as error:
        raise KeytraceError(f"{error} To leave it as it is, name another --out.") from None


def refuse_to_replace_hardware(out: Path) -> None:
    """A guest's cell can be run again, and a lab's cannot."""
    if any(cell.hardware for cell in load_results(out).cells):
        raise KeytraceError(
            f"{out} holds results from hardware, which a run would replace. "
            "Name another --out; `keytrace report` takes several folders."
        )


def add_cell(cell: CellResult, out: Path) -> Results:
    out.mkdir(parents=True, exist_ok=True)
    with claimed(out):
        results = load_results(out)
        results.cells.append(cell)
        results.save(out)
    return results
