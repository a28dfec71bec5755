# SPDX-License-Identifier: MIT
"""keytrace tests whether a key ever reaches RAM or disk.

Each public name is imported on first use, so that only code that scans pays for Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keytrace.errors import GuestError as GuestError
    from keytrace.errors import KeytraceError as KeytraceError
    from keytrace.live_guest import LiveGuest as LiveGuest
    from keytrace.live_guest import boot_guest as boot_guest
    from keytrace.model.finding import Finding as Finding
    from keytrace.model.scan_result import ScanResult as ScanResult
    from keytrace.model.secret import Secret as Secret
    from keytrace.reports.report import Report as Report
    from keytrace.reports.report import load_report as load_report
    from keytrace.scanners.decay.measure import measure_decay as measure_decay
    from keytrace.scanners.decay.model import MeasuredDecay as MeasuredDecay
    from keytrace.scanners.decay.model import UniformDecay as UniformDecay
    from keytrace.scanners.decay.simulate import simulate_decay as simulate_decay
    from keytrace.scanners.images import open_image as open_image
    from keytrace.scanners.keyfile import read_key_file as read_key_file
    from keytrace.scanners.known.odds import chance_of_match as chance_of_match
    from keytrace.scanners.scan import scan as scan
    from keytrace.scanners.structures.aes.recovery.recover import recover as recover
    from keytrace.scanners.structures.aes.schedule import expand_key as expand_key

_MODULES = {
    "Finding": "keytrace.model.finding",
    "GuestError": "keytrace.errors",
    "KeytraceError": "keytrace.errors",
    "LiveGuest": "keytrace.live_guest",
    "MeasuredDecay": "keytrace.scanners.decay.model",
    "Report": "keytrace.reports.report",
    "ScanResult": "keytrace.model.scan_result",
    "Secret": "keytrace.model.secret",
    "UniformDecay": "keytrace.scanners.decay.model",
    "boot_guest": "keytrace.live_guest",
    "chance_of_match": "keytrace.scanners.known.odds",
    "expand_key": "keytrace.scanners.structures.aes.schedule",
    "load_report": "keytrace.reports.report",
    "measure_decay": "keytrace.scanners.decay.measure",
    "open_image": "keytrace.scanners.images",
    "read_key_file": "keytrace.scanners.keyfile",
    "recover": "keytrace.scanners.structures.aes.recovery.recover",
    "scan": "keytrace.scanners.scan",
    "simulate_decay": "keytrace.scanners.decay.simulate",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'keytrace' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
