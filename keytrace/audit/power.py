# SPDX-License-Identifier: MIT
"""Where keys go when the machine sleeps, swaps or hibernates."""

from keytrace.audit.kernel import built_with
from keytrace.audit.outcome import Check, Outcome, together
from keytrace.audit.root import Root, UnreadableError
from keytrace.audit.storage import device_at, device_holding, device_numbered, encryption

# These need hibernation, and keep RAM powered just as suspend.target does.
HYBRID_TARGETS = ("hybrid-sleep", "suspend-then-hibernate")
WORDS = {
    "protected": "reaches no disk unencrypted",
    "exposed": "is not encrypted",
    "unknown": "may or may not be encrypted",
}


def _sleep_states(root: Root) -> list[str]:
    # The folder may also have been left out of a copy.
    if not root.exists("/sys/power") and not built_with(root, "PM"):
        return []
    return root.text("/sys/power/state").split()


def _is_masked(root: Root, target: str) -> bool:
    return root.link(f"/etc/systemd/system/{target}.target") == "/dev/null"


def _sleep(root: Root) -> Outcome:
    states = [state for state in _sleep_states(root) if state != "disk"]
    if not states:
        return Outcome("protected", "the kernel cannot suspend")
    mode = root.choice("/sys/power/mem_sleep") if "mem" in states else states[0]
    ways = ["suspend", *(HYBRID_TARGETS if "disk" in _sleep_states(root) else ())]
    if _is_masked(root, "sleep") or all(_is_masked(root, way) for way in ways):
        return Outcome("protected", f"the mode is {mode}, but systemd's suspend is masked")
    if mode == "deep":
        return Outcome("exposed", "suspends to deep (S3): RAM is kept, and registers are lost")
    return Outcome("exposed", f"suspends to {mode}: RAM is kept, and registers may be")


def _on_device(root: Root, what: str, device: str) -> Outcome:
    status = encryption(root, device)
    return Outcome(status, f"{what} {WORDS[status]}")


def _swap_area(root: Root, line: str) -> Outcome:
    try:
        path, kind, *_ = line.split()
        device = device_holding(root, path) if kind == "file" else device_at(root, path)
        return _on_device(root, path, device)
    except UnreadableError as error:
        return Outcome("unknown", str(error))
    except ValueError:
        return Outcome("unknown", "/proc/swaps has a line that names no swap area")


def _swap(root: Root) -> Outcome:
    listing = root.text("/proc/swaps")
    if not listing.startswith("Filename"):
        raise UnreadableError("/proc/swaps lacks its heading")
    if areas := listing.splitlines()[1:]:
        return together(_swap_area(root, line) for line in areas)
    return Outcome("protected", "no swap is in use")


def _hibernation(root: Root) -> Outcome:
    if "disk" not in _sleep_states(root):
        return Outcome("protected", "the kernel cannot hibernate")
    # Any swap area may be chosen when the time comes, as systemd does.
    places = [_swap(root)]
    if (number := root.text("/sys/power/resume")) != "0:0":
        device = device_numbered(root, number)
        places.append(_on_device(root, f"the resume device, {device},", device))
    return together(places)


CHECKS = (
    Check(
        "sleep",
        _sleep,
        "keys stay in powered RAM, for a cold boot attack or for a device after waking",
        "power off or hibernate to encrypted swap instead, and `systemctl mask suspend.target "
        "hybrid-sleep.target suspend-then-hibernate.target`",
    ),
    Check(
        "swap",
        _swap,
        "keys in a program's unlocked memory can be written to disk",
        "put swap on dm-crypt, or turn it off",
    ),
    Check(
        "hibernation",
        _hibernation,
        "the image holds all of RAM, disk keys included",
        "resume from swap on dm-crypt, or boot with nohibernate",
    ),
)
