# SPDX-License-Identifier: MIT
"""What the running kernel lets root read, and what it leaves in freed memory."""

import gzip
import re
import zlib
from contextlib import suppress

from keytrace.audit.outcome import Check, Outcome
from keytrace.audit.root import Root, UnreadableError

LOCKDOWN = "/sys/kernel/security/lockdown"
SECURITY_MODULES = "/sys/kernel/security/lsm"


def built_with(root: Root, option: str) -> bool:
    if root.exists("/proc/config.gz"):
        try:
            config = gzip.decompress(root.data("/proc/config.gz")).decode(errors="replace")
        except (OSError, EOFError, zlib.error):
            raise UnreadableError("/proc/config.gz is damaged") from None
    else:
        config = root.text(f"/boot/config-{root.text('/proc/sys/kernel/osrelease')}")
    if "CONFIG_" not in config:
        raise UnreadableError("the kernel's config file holds no options")
    return f"CONFIG_{option}=y" in config.splitlines()


def _lockdown(root: Root) -> Outcome:
    modules = root.text_if_any(SECURITY_MODULES)
    if modules and "lockdown" not in modules.split(","):
        return Outcome("exposed", "not among the kernel's security modules")
    level = root.choice(LOCKDOWN)
    if level == "confidentiality":
        return Outcome("protected", level)
    if level == "integrity":
        return Outcome("exposed", "integrity, which stops writes to the kernel but not reads")
    return Outcome("exposed" if level == "none" else "unknown", level)


def _dev_mem(root: Root) -> Outcome:
    # Root can make the node again, so what counts is whether the kernel has the device.
    devices = root.names("/sys/class/mem")
    if "null" in devices and "mem" not in devices:
        return Outcome("protected", "the kernel has no /dev/mem")
    with suppress(UnreadableError):
        if root.choice(LOCKDOWN) in ("integrity", "confidentiality"):
            return Outcome("protected", "lockdown refuses to open it")
    if built_with(root, "STRICT_DEVMEM"):
        return Outcome("protected", "STRICT_DEVMEM keeps it from RAM")
    return Outcome("exposed", "present, without STRICT_DEVMEM")


def _init_on_free(root: Root) -> Outcome:
    # The kernel's own word comes first, since page poisoning overrides the setting.
    with suppress(UnreadableError):
        if logged := re.search(r"mem auto-init: .* heap free:(on|off)", root.text("/dev/kmsg")):
            return _switch(logged[1] == "on", "the kernel's log")
    for_kernel = root.text("/proc/cmdline").partition(" -- ")[0]
    # These are the values that kstrtobool takes. The last one given wins.
    settings = re.findall(r"(?<!\S)init[_-]on[_-]free=((?i:[yt1nf0]|on|of))", for_kernel)
    if settings:
        return _switch(settings[-1].lower() in ("y", "t", "1", "on"), "the command line")
    return _switch(built_with(root, "INIT_ON_FREE_DEFAULT_ON"), "the kernel's config")


def _switch(on: bool, source: str) -> Outcome:
    return (
        Outcome("protected", f"on, by {source}") if on else Outcome("exposed", f"off, by {source}")
    )


CHECKS = (
    Check(
        "lockdown",
        _lockdown,
        "root can read keys from kernel memory, and without any lockdown from registers too",
        "boot with lockdown=confidentiality, which also turns hibernation off",
    ),
    Check(
        "dev-mem",
        _dev_mem,
        "root can read and write all of RAM through /dev/mem",
        "boot with lockdown=confidentiality, or build with CONFIG_STRICT_DEVMEM=y",
    ),
    Check(
        "init-on-free",
        _init_on_free,
        "a key that was freed without a wipe stays in RAM",
        "boot with init_on_free=1",
    ),
)
