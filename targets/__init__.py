# SPDX-License-Identifier: MIT
"""What is tested: our own targets, installed ones, and any at a path. Each has a `manifest.py`."""

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module, metadata, util
from pathlib import Path

from keytrace.errors import KeytraceError, unknown
from keytrace.targets.sdk import Target

DEFAULT_TARGETS = (
    *("none", "aesni", "generic-aes", "openssl-ecc"),
    *("bear", "trevisor", "ecc", "loop-amnesia", "tresor"),
)
ENTRY_POINTS = "keytrace.targets"


def default_targets() -> dict[str, Target]:
    return {name: find_target(name) for name in DEFAULT_TARGETS}


def is_path(name: str) -> bool:
    return "/" in name or name == "." or name.partition("+")[0].endswith(".py")


def find_target(name: str) -> Target:
    """A target, or one of its broken builds."""
    if is_path(name):
        base = name if os.path.lexists(name) else name.rpartition("+")[0] or name
        target = _at_path(Path(os.path.realpath(base)))
    else:
        base = name.partition("+")[0]
        target = _by_name(base)
    builds = {target.name: target, **target.broken_builds()}
    choices = {base + own.removeprefix(target.name): build for own, build in builds.items()}
    if name not in choices:
        raise unknown("fault", name, choices)
    return choices[name]


def _by_name(name: str) -> Target:
    manifests = Path(__file__).parent.glob("*/manifest.py")
    ours = {each.parent.name.replace("_", "-"): each.parent.name for each in sorted(manifests)}
    if name in ours:
        return _loaded(name, lambda: import_module(f"{__name__}.{ours[name]}.manifest").TARGET)
    installed = metadata.entry_points(group=ENTRY_POINTS)
    if name in installed.names:
        return _loaded(name, installed[name].load)
    # Unlike Path's tests, this one accepts a name that is too long to be a file's.
    if name and os.path.lexists(f"{name}/manifest.py"):
        return _at_path(Path(name).resolve())
    raise unknown("target", name, [*ours, *installed.names])


@cache
def _at_path(path: Path) -> Target:
    manifest = path if path.suffix == ".py" else path / "manifest.py"
    if not os.path.lexists(manifest):
        raise KeytraceError(f"{path} is not a manifest in Python, nor a folder with a manifest.py.")
    target = _loaded(str(manifest), partial(_run_manifest, manifest))
    if target.name in DEFAULT_TARGETS:
        raise KeytraceError(
            f"{manifest} names its target {target.name}, as one of ours. Rename it."
        )
    return target


def _run_manifest(manifest: Path) -> object:
    """As a package, so that it can import the files beside it."""
    name = f"keytrace_target_{len(sys.modules)}"
    beside = [str(manifest.parent)]
    spec = util.spec_from_file_location(name, manifest, submodule_search_locations=beside)
    assert spec and spec.loader
    sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return getattr(sys.modules[name], "TARGET", None)


def _loaded(origin: str, load: Callable[[], object]) -> Target:
    try:
        target = load()
    except Exception as error:
        cause = "".join(traceback.format_exception(error, limit=-1, chain=False)[1:]).rstrip()
        raise KeytraceError(f"the target {origin} could not be loaded:\n{cause}") from error
    if not isinstance(target, Target):
        raise KeytraceError(f"{origin} gives no Target. Define one under the name TARGET.")
    if not target.name.replace("-", "").replace("_", "").isalnum():
        raise KeytraceError(f"{origin}: a target's name has only letters, digits, - and _.")
    return target
