# SPDX-License-Identifier: LicenseRef-VSL-1.0
"""`keytrace-vol`: Volatility's `vol`, with our plugin and the symbol tables of our kernels."""

import argparse
import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.kernel import built_vmlinuxes
from keytrace.model.exit_status import status_of
from keytrace.scanners.images.formats.volatility import INSTALL
from keytrace.scanners.owners.vmlinux import check_vmlinux
from keytrace.startup import log_to_stderr, start_quickly
from keytrace.volatility import plugins, symbol_table

# Volatility's other stackers search a whole image for page tables, which keytrace.Scan never uses.
PHYSICAL_STACKERS = (
    *("AVMLStacker", "Elf64Stacker", "LimeStacker", "QemuStacker"),
    *("VmwareStacker", "WindowsCrashDumpStacker", "XenCoreDumpStacker"),
)


def main() -> None:
    start_quickly()
    log_to_stderr()
    parser = argparse.ArgumentParser(
        "keytrace-vol",
        usage="%(prog)s [--vmlinux FILE] [--print-options] VOL-ARGUMENT...",
        description="Run vol, with the keytrace.Scan plugin and each kernel that keytrace built.",
        allow_abbrev=False,
        add_help=False,
    )
    option = parser.add_argument
    option("--vmlinux", type=Path, metavar="FILE", help="make a symbol table for this kernel")
    option("--print-options", action="store_true", help="print what plain vol needs, and stop")
    # vol keeps only the last of each, so the user's folders have to be joined with ours.
    option("-p", "--plugin-dirs", default="", help=argparse.SUPPRESS)
    option("-s", "--symbol-dirs", default="", help=argparse.SUPPRESS)
    ours, theirs = parser.parse_known_args()
    wants_help = not {"-h", "--help"}.isdisjoint(theirs)
    only_scans = "keytrace.Scan" in theirs and not ours.print_options
    if theirs in (["-h"], ["--help"]) or not (theirs or ours.print_options):
        parser.print_help()
        return
    try:
        if not find_spec("volatility3"):
            raise KeytraceError(f"Volatility 3 is not installed. {INSTALL}.")
        kernels = [ours.vmlinux] if ours.vmlinux else _our_kernels()
        tables = [] if wants_help or only_scans else [str(symbol_folder(each)) for each in kernels]
    except (KeytraceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(status_of("could not run"))

    options = ["--stackers", *PHYSICAL_STACKERS] if only_scans else []
    options += ["-p", ";".join(filter(None, [ours.plugin_dirs, *plugins.__path__]))]
    if symbol_dirs := ";".join(filter(None, [ours.symbol_dirs, *tables])):
        options += ["-s", symbol_dirs]
    if ours.print_options:
        print(shlex.join(options))
        return

    from volatility3 import cli

    sys.argv = ["vol", *options, *theirs]
    cli.main()


def _our_kernels() -> Iterator[Path]:
    for vmlinux in built_vmlinuxes():
        # One that was built for real hardware has no debug information.
        with suppress(KeytraceError):
            check_vmlinux(vmlinux)
            yield vmlinux


def symbol_folder(vmlinux: Path) -> Path:
    """A folder for `vol -s`, which is made when it is first asked for."""

    def build(output: Path, scratch: Path) -> None:
        print(f"making a symbol table from {vmlinux}; this happens once", file=sys.stderr)
        (output / "linux").mkdir()
        (output / "linux/kernel.json").write_text(json.dumps(symbol_table.symbol_table(vmlinux)))

    check_vmlinux(vmlinux)
    return cached("volatility-symbols", [vmlinux, Path(symbol_table.__file__)], build)
