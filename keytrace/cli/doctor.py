# SPDX-License-Identifier: MIT
"""`keytrace doctor`."""

from keytrace.cli.build import KernelSource


def doctor(kernel_source: KernelSource = None) -> None:
    """Check this machine for what `run` needs, and say how to get what is missing."""
    from keytrace.harness.build.cache import cache_root
    from keytrace.harness.build.tools import needed_tools, require_tools
    from keytrace.targets import default_targets

    own_kernel_source = kernel_source is not None
    targets = default_targets().values()
    groups = {group for target in targets for group in target.platform.tools}
    essential = needed_tools(own_kernel_source=own_kernel_source)
    for tool in needed_tools(own_kernel_source=own_kernel_source, groups=groups):
        advice = f"{tool.name}, to {tool.purpose}: Debian package {tool.package}"
        if path := tool.locate():
            print(f"ok       {path}")
        elif tool in essential:
            print(f"missing  {advice}")
        else:
            users = ", ".join(each.name for each in targets if tool.group in each.platform.tools)
            print(f"absent   {advice}; needed only for {users}")
    print(f"cache    {cache_root()}")
    require_tools(own_kernel_source=own_kernel_source)
