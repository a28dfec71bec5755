# SPDX-License-Identifier: MIT
"""Fixtures for tests that boot guests or run the command."""

import os
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from keytrace.harness.build.initramfs import build_system
from keytrace.harness.build.kernel import build_kernel
from keytrace.harness.build.tools import require_tools
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"
    return report


def pytest_make_parametrize_id(val, argname):
    """Bytes may be random or hold a time stamp, and xdist's workers must agree on every id."""
    return argname if isinstance(val, bytes | bytearray) else None


def pytest_collection_modifyitems(items):
    for item in items:
        if "kernel" in item.fixturenames:
            item.add_marker(pytest.mark.guest)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def kernel():
    source = os.environ.get("KEYTRACE_KERNEL_SOURCE")
    require_tools(own_kernel_source=bool(source))
    return build_kernel(Path(source) if source else None)


@pytest.fixture
async def boot_guest(kernel, anyio_backend):
    """`await boot_guest(parts, disk_sizes)` gives a fresh guest with a canary in it."""
    async with AsyncExitStack() as stack:

        async def start(parts=(), disk_sizes=(), **hardware):
            system = build_system(kernel, parts)
            guest = await stack.enter_async_context(boot(system, Hardware(**hardware), disk_sizes))
            await guest.plant_canary()
            return guest

        yield start


@pytest.fixture(scope="session")
def keytrace_command():
    return str(Path(sys.executable).with_name("keytrace"))


@pytest.fixture
def run_keytrace(keytrace_command, tmp_path):
    """Runs the real command in an empty folder."""

    def run(*arguments, prefix=(), **environment):
        return subprocess.run(
            [*prefix, keytrace_command, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    return run
