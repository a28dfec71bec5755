# SPDX-License-Identifier: MIT
"""Turns an image that a lab took from its own machine into a cell."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keytrace.errors import KeytraceError, unknown
from keytrace.harness.capture.record import Canaries, CaptureRecord, record_path
from keytrace.harness.machine.evidence import ImageFile
from keytrace.harness.states import state_names
from keytrace.model.observation import Observation, controlled
from keytrace.model.results import CellResult, Figures
from keytrace.model.secret import Secret
from keytrace.model.verdict import Grounds
from keytrace.scanners.keyfile.key import key_of_size
from keytrace.scenarios.detectors.snapshots import Sought, search_image
from keytrace.targets.sdk import Target
from keytrace.targets.sdk.key_entry import key_from_record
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
    evidence = ImageFile(CHECKPOINT, "ram", image, measures=measures)
    # With no canary planted, one that cannot be there fails the control.
    canary = setup.canaries.value if setup.canaries else os.urandom(16)
    markers = {"dummy_key": setup.dummy_key} if setup.dummy_key else {}
    record, is_original = _record_of(image)
    seen = Observation(Grounds(controls=controls), Figures(measures=measures))
    seen |= search_image(evidence, Sought(setup.secrets, canary, markers), vmlinux)
    notes = {"image": image.name}
    if record:
        notes |= {"kernel": record.kernel, "time": record.time.isoformat(), "sha256": record.sha256}
        holds_every_range = seen.figures.bytes_scanned >= sum(each.size for each in record.ranges)
        intact = _has_digest(image, record) if is_original else holds_every_range
        seen |= controlled({"matches_record": intact, "all_ram_captured": not record.skipped})
    expected = target.expects(state, CHECKPOINT, "ram")
    checkpoint = seen.decided(CHECKPOINT, "ram", expected, evidence.required_controls)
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
