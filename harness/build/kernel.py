# SPDX-License-Identifier: MIT
"""What a Linux guest boots, and how keytrace's own kernel is built."""

import logging
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cache_root, cached, tree_inputs
from keytrace.harness.build.processes import run_build_step, version_of
from keytrace.harness.build.tools import debian_kernel_source
from keytrace.targets.sdk.parts import SUPPORT

log = logging.getLogger(__name__)

SERIES = "6.12"
PROGRESS_SECONDS = 15
SPACE_NEEDED = 3 * 2**30
# The build would otherwise record who ran it, and where.
MAKE = ("make", "KBUILD_BUILD_USER=keytrace", "KBUILD_BUILD_HOST=keytrace")


@dataclass(frozen=True)
class Kernel:
    folder: Path
    """Modules that were built for it are cached under this name."""
    release: str
    image: Path
    vmlinux: Path
    """It may not exist."""
    headers: Path | None = None
    """What a module is built against, if that can be done."""
    module_folder: Path | None = None
    """Where its own modules are, if it needs any."""
    is_ours: bool = False


def build_kernel(
    source: Path | None = None, overrides: Sequence[Path] = (), base: Path | None = None
) -> Kernel:
    """Build from a tarball or tree, by default Debian's, unless the cache has the result.

    Our options, and then those in `overrides`, are applied over `base` or else tinyconfig.
    """
    source = (source or debian_kernel_source()).resolve()
    if not source.exists():
        raise KeytraceError(f"the kernel source {source} does not exist.")
    if source.is_dir():
        _check_series(source, source)
    configs = (file.read_text() for file in (SUPPORT / "kernel/kernel.config", *overrides))
    options = sorted(_settings("\n".join(configs)).values())
    patches = sorted((SUPPORT / "kernel/patches").glob("*.patch"))
    sources = tree_inputs(source) if source.is_dir() else [source]
    inputs = [*sources, *options, *patches, version_of("gcc")]
    inputs += [base] if base else []
    folder = cached("kernel", inputs, partial(_build, source, options, patches, base))
    release = (folder / "headers/include/config/kernel.release").read_text().strip()
    files = folder / "bzImage", folder / "vmlinux", folder / "headers"
    return Kernel(folder, release, *files, is_ours=True)


def built_vmlinuxes() -> list[Path]:
    """Of every kernel in the cache, since a kept dump may be of an earlier build."""
    return sorted(cache_root().glob("kernel-*/vmlinux"))


def _settings(config: str) -> dict[str, str]:
    """The last line that sets each option."""
    return {line[1]: line[0] for line in re.finditer(r"^(?:# )?(CONFIG_\w+).*", config, re.M)}


def _build(
    source: Path,
    options: list[str],
    patches: list[Path],
    base: Path | None,
    output: Path,
    scratch: Path,
) -> None:
    _check_cache_folder()
    log.info("building Linux from %s; this happens once, and takes minutes", source)
    tree = scratch / "linux"
    _unpack(source, tree)
    for patch in patches:
        run_build_step(f"apply {patch.name}", "patch", "-p1", "--batch", "-i", patch, cwd=tree)
    _configure(tree, options, base)

    jobs = f"-j{len(os.sched_getaffinity(0))}"
    run_build_step(
        "build the kernel", *MAKE, jobs, "bzImage", "modules", cwd=tree, on_line=_Progress()
    )
    run_build_step(
        "keep the kernel's headers",
        *MAKE,
        "run-command",
        f"KBUILD_RUN_COMMAND=scripts/package/install-extmod-build {output / 'headers'}",
        cwd=tree,
    )
    for name in ("arch/x86/boot/bzImage", "vmlinux", "System.map", ".config"):
        shutil.move(tree / name, output)


def _check_cache_folder() -> None:
    root = cache_root()
    advice = "Set KEYTRACE_CACHE to another folder."
    if re.search(r"[^\w/.+@-]", str(root)):
        raise KeytraceError(f"Linux cannot be built under {root}: make misreads the name. {advice}")
    if shutil.disk_usage(root).free < SPACE_NEEDED:
        raise KeytraceError(f"building Linux needs 3 GiB, and {root} has less free. {advice}")


def _unpack(source: Path, tree: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        run_build_step(f"clean the copy of {source}", *MAKE, "mrproper", cwd=tree)
    else:
        tree.mkdir()
        unpack = ("tar", "-x", "--no-same-owner", "--strip-components=1", "-f", source)
        run_build_step(f"unpack {source}", *unpack, cwd=tree)
        _check_series(tree, source)


def _check_series(tree: Path, source: Path) -> None:
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    series = ".".join(re.findall(r"^(?:VERSION|PATCHLEVEL) = (\d+)$", text, re.MULTILINE))
    if series != SERIES:
        found = f"Linux {series}" if series else "no Linux source"
        raise KeytraceError(f"{source} holds {found}, and the patches need Linux {SERIES}.")


def _configure(tree: Path, options: list[str], base: Path | None) -> None:
    config = tree / ".config"
    if base:
        # No initramfs of ours holds the kernel's own modules, so building them would be wasted.
        config.write_text(re.sub(r"=m$", "=n", base.read_text(), flags=re.M))
    else:
        run_build_step("configure the kernel", *MAKE, "tinyconfig", cwd=tree)
    config.write_text("\n".join([config.read_text(), *options, ""]))
    run_build_step("configure the kernel", *MAKE, "olddefconfig", cwd=tree)
    settled = _settings(config.read_text())
    if dropped := [
        line
        for name, line in _settings("\n".join(options)).items()
        if settled.get(name, f"# {name} is not set") != line
    ]:
        raise KeytraceError(f"this kernel source does not allow: {', '.join(sorted(dropped))}")


class _Progress:
    def __init__(self) -> None:
        self.compiled = 0
        self.reported = time.monotonic()

    def __call__(self, line: str) -> None:
        if line.startswith("  CC "):
            self.compiled += 1
            if time.monotonic() - self.reported > PROGRESS_SECONDS:
                self.reported = time.monotonic()
                log.info("compiled %d of about 1,400 files (%s)", self.compiled, line.split()[-1])
