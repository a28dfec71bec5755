# SPDX-License-Identifier: MIT
"""Debian's stock kernel and its headers, unpacked into the cache. Nothing is installed."""

import logging
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.build.processes import run_build_step
from keytrace.harness.build.tools import Tool, require
from keytrace.harness.build.user_kernel import open_kernel

log = logging.getLogger(__name__)


def debian_kernel(flavour: str) -> Kernel:
    """Whichever release the metapackage linux-image-FLAVOUR named when the cache first got it."""

    def fetch(output: Path, scratch: Path) -> None:
        require(
            [Tool("apt", "apt-cache", "find the kernel"), Tool("dpkg", "dpkg-deb", "unpack it")]
        )
        (image,) = _dependencies(f"linux-image-{flavour}", "image")
        (headers,) = _dependencies(f"linux-headers-{flavour}", "headers")
        packages = [image, headers, *_dependencies(headers, "headers|kbuild")]
        log.info("downloading %s", image)
        run_build_step(f"download {image}", "apt-get", "-qq", "download", *packages, cwd=scratch)
        for package in scratch.glob("*.deb"):
            run_build_step(f"unpack {package.name}", "dpkg-deb", "-x", package, output, cwd=scratch)
        makefile = output / "usr/src" / headers / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", "../"))
        # With this, building a module would need pahole, for type information that nothing uses.
        makefile.with_name("vmlinux").unlink(missing_ok=True)

    kernel = open_kernel(cached("stock-kernel", [flavour], fetch))
    return replace(kernel, headers=kernel.folder / f"usr/src/linux-headers-{kernel.release}")


def _dependencies(package: str, kinds: str) -> list[str]:
    listing = subprocess.run(["apt-cache", "depends", package], capture_output=True, text=True)
    if found := re.findall(rf"(?m)^ +\S+: (linux-(?:{kinds})-\S+)$", listing.stdout):
        return found
    raise KeytraceError(
        f"apt knows no package {package}. Run `sudo apt-get update` on Debian 12, "
        "or give another kernel with --kernel."
    )
