# SPDX-License-Identifier: MIT
"""Builds LiME for the kernel that keytrace itself is running on."""

from dataclasses import dataclass
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import content_hash
from keytrace.harness.build.initramfs import build_part
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.build.tools import all_tools, require
from keytrace.targets.support.lime import CANARIES, CAPTURE, lime_module

PACKAGES = {"gcc", "make", "binutils", "cpio", "util-linux", "libc6-dev", "libssl-dev"}
# Between them, these decide whether a module fits a kernel.
FINGERPRINT = ("include/config/auto.conf", "include/generated/utsrelease.h", "Module.symvers")


@dataclass(frozen=True)
class CaptureTools:
    module: Path
    capture: Path
    canaries: Path


def installed_kernel(release: str, headers: Path | None = None) -> Kernel:
    headers = headers or Path("/lib/modules", release, "build")
    files = [headers / name for name in FINGERPRINT]
    if not all(file.is_file() for file in files):
        raise KeytraceError(
            f"LiME is built against the headers of Linux {release}, and {headers} does not hold "
            f"them. On Debian, run: sudo apt-get install linux-headers-{release}. "
            "Or name their folder with --headers."
        )
    if f'"{release}"' not in files[1].read_text():
        raise KeytraceError(f"{headers} is for another kernel than the running Linux {release}.")
    image, headers = Path(f"/boot/vmlinuz-{release}"), headers.resolve()
    return Kernel(Path(content_hash(files)), release, image, headers / "vmlinux", headers)


def build_capture_tools(release: str, headers: Path | None = None) -> CaptureTools:
    kernel, lime = installed_kernel(release, headers), lime_module()
    require([tool for tool in all_tools() if tool.package in PACKAGES])
    return CaptureTools(
        build_part(kernel, lime) / "lime.ko",
        build_part(kernel, CAPTURE) / "capture",
        build_part(kernel, CANARIES) / "canaries",
    )
