# SPDX-License-Identifier: MIT
"""`keytrace accessors`."""

import typer

from keytrace.cli.build import KernelSource, Targets
from keytrace.model.exit_status import status_of


def accessors(targets: Targets = None, kernel_source: KernelSource = None) -> None:
    """List every instruction that could touch a key register, and fail on any without a reason."""
    from keytrace.harness.build.kernel import build_kernel
    from keytrace.harness.code.register_accesses import list_accesses
    from keytrace.scenarios.run.building import Settings, Workshop
    from keytrace.targets import default_targets, find_target

    chosen = [find_target(name) for name in targets or default_targets()]
    workshop = Workshop(
        [each for each in chosen if each.platform.uses_our_kernel], Settings(None, kernel_source)
    )
    binaries = {"vmlinux": build_kernel(kernel_source).vmlinux}
    for target in chosen:
        modules = workshop.build(target).modules if target.platform.uses_our_kernel else {}
        binaries |= {f"{target.name}: {path.name}": path for path in modules.values()}

    refused = 0
    for name, binary in binaries.items():
        print(name)
        for access in list_accesses(binary):
            refused += access.reason is None
            print(f"  {access.function} ({access.source}): {access.instruction}")
            print(f"    {access.reach}: {access.reason or 'NOT ALLOWED'}")
    print(f"{refused} accesses are not on the allow-list")
    raise typer.Exit(status_of("unexpected" if refused else "as expected"))
