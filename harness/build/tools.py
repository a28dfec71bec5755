# SPDX-License-Identifier: MIT
"""What keytrace needs from the host, and how to get what is missing."""

import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.targets.sdk import PC

KERNEL_SOURCE_PACKAGE = "linux-source-6.12"


@dataclass(frozen=True)
class Tool:
    package: str
    name: str
    """A command, or the absolute path of a file."""
    purpose: str
    group: str = "all"
    """Platforms name the groups that they need. Every one needs "all"."""

    def locate(self) -> str | None:
        if self.name.startswith("/"):
            return self.name if Path(self.name).exists() else None
        return shutil.which(self.name)


def all_tools() -> list[Tool]:
    lines = Path(__file__).with_name("tools.txt").read_text().splitlines()
    rows = (line.split(maxsplit=3) for line in lines if not line.startswith("#"))
    return [Tool(package, name, purpose, group) for package, name, group, purpose in rows]


def debian_kernel_source() -> Path:
    return next(Path(tool.name) for tool in all_tools() if tool.package == KERNEL_SOURCE_PACKAGE)


def needed_tools(*, own_kernel_source: bool, groups: Collection[str] = PC.tools) -> list[Tool]:
    spared = KERNEL_SOURCE_PACKAGE if own_kernel_source else None
    return [
        each for each in all_tools() if each.package != spared and each.group in {"all", *groups}
    ]


def require_tools(*, own_kernel_source: bool, groups: Collection[str] = PC.tools) -> None:
    require(needed_tools(own_kernel_source=own_kernel_source, groups=groups))


def require(tools: Iterable[Tool]) -> None:
    if missing := [tool for tool in tools if not tool.locate()]:
        names = ", ".join(tool.name for tool in missing)
        packages = " ".join(tool.package for tool in missing)
        raise KeytraceError(f"missing {names}. On Debian 12, run: sudo apt-get install {packages}")
