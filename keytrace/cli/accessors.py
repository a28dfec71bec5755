# SPDX-License-Identifier: MIT
"""`keytrace accessors`."""

from typing import Annotated

import typer

from keytrace.cli.build import KernelSource


def accessors(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[TARGET]...", help="Default: all of them.")
    ] = None,
    kernel_source: KernelSource = None,
) -> None:
    """List every instruction that could touch a key register, and fail on any without a reason."""
    from keytrace.harness.build.initramfs import build_system
    from keytrace.harness.build.kernel import build_kernel
    from keytrace.harness.build.tools import require_tools
    from keytrace.harness.code.register_accesses import list_accesses
    from keytrace.targets import all_targets, find_target

    chosen = [find_target(name) for name in targets or all_targets()]
    require_tools(own_kernel_source=kernel_source is not None)
    kernel = build_kernel(kernel_source)
    binaries = {"vmlinux": kernel.vmlinux}
    for target in chosen:
        modules = build_system(kernel, target.parts).modules
        binaries |= {f"{target.name}: {path.name}": path for path in modules.values()}

    refused = 0
    for name, binary in binaries.items():
        print(name)
        for access in list_accesses(binary):
            refused += access.reason is None
            print(f"  {access.function} ({access.source}): {access.instruction}")
            print(f"    {access.reach}: {access.reason or 'NOT ALLOWED'}")
    print(f"{refused} accesses are not on the allow-list")
    if refused:
        raise typer.Exit(1)
