# SPDX-License-Identifier: MIT
"""What a recovery reports: a scan's result, with keys, and the places that it gave up on."""

from typing import Literal

from pydantic import BaseModel

from keytrace.model.finding import AesSchedule
from keytrace.model.scan_result import ScanResult

Cause = Literal["budget", "ambiguous", "unexplained", "too-decayed"]


class RecoveredKey(AesSchedule, frozen=True):
    """A finding whose key the observed bits vouch for."""

    ground_state: int
    decay: float
    """The share of the schedule's charged bits that is lost."""
    reverse_flips: int
    evidence_bits: int
    """How much better the key explains the bytes than noise does, beyond the key's own length."""
    lead_bits: int
    """How much better it explains them than any other key that was tried."""


class Unresolved(BaseModel):
    """A place that holds a schedule, or may, but gave no key."""

    layer: str
    address: int
    bits: int
    decay: float
    """As estimated from the density of the bytes."""
    cause: Cause


class Recovery(ScanResult):
    findings: list[RecoveredKey]  # type: ignore[assignment]
    gave_up: bool
    unresolved: list[Unresolved]
