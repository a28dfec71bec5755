# SPDX-License-Identifier: MIT
"""The `keytrace` command. Each subcommand imports what it needs only when it runs."""

import signal
import sys
import traceback
from itertools import pairwise, takewhile
from types import FrameType
from typing import Annotated

import typer

from keytrace.cli.accessors import accessors
from keytrace.cli.audit import audit
from keytrace.cli.build import build
from keytrace.cli.capture import capture, receive
from keytrace.cli.check import check
from keytrace.cli.decay import decay
from keytrace.cli.doctor import doctor
from keytrace.cli.exposure import exposure
from keytrace.cli.import_image import import_image
from keytrace.cli.recover import recover
from keytrace.cli.report import report
from keytrace.cli.run import run
from keytrace.cli.scan import scan
from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of
from keytrace.startup import log_to_stderr, start_quickly
from keytrace.text import require_secret_file

SECRET_FILE_OPTIONS = ("--key-file", "--key-record", "--dummy-key", "--canaries")

# Tracebacks must not show locals, which hold keys.
app = typer.Typer(
    help="Test whether a key ever reaches RAM or disk.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (doctor, build, run, accessors, scan, recover, audit, exposure, capture, receive):
    app.command()(command)
app.command()(check)
app.command()(report)
app.command("import")(import_image)
app.add_typer(decay, name="decay")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"keytrace {version('keytrace')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None: ...


def _terminate(number: int, frame: FrameType | None) -> None:
    """SIGTERM first tidies up as Ctrl-C does. A second one ends the process at once."""
    signal.signal(number, signal.SIG_DFL)
    # While an event loop runs, the handler is the loop's. A background job has none.
    interrupt = signal.getsignal(signal.SIGINT)
    (interrupt if callable(interrupt) else signal.default_int_handler)(number, frame)


def main() -> None:
    start_quickly()
    signal.signal(signal.SIGTERM, _terminate)
    bisecting = "--bisect" in takewhile(lambda word: word != "--", sys.argv)
    try:
        _run_command()
    except SystemExit as leaving:
        if bisecting and leaving.code in (status_of("could not run"), status_of("inconclusive")):
            sys.exit(status_of("skip this commit"))
        raise
    finally:
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # one has come
            sys.stdout.flush()
            signal.raise_signal(signal.SIGTERM)


def require_secret_files(arguments: list[str]) -> None:
    """Before parsing, which would quote the further words of a passphrase as unknown arguments."""
    words = list(takewhile(lambda word: word != "--", arguments))
    for word, following in pairwise([*words, None]):
        option, is_joined, joined = (word or "").partition("=")
        path = joined if is_joined else following
        if option in SECRET_FILE_OPTIONS and path is not None and "--help" not in words:
            require_secret_file(path, f"the file that {option} names")


def _run_command() -> None:
    log_to_stderr()
    try:
        require_secret_files(sys.argv[1:])
        app()
    except SystemExit as leaving:
        if leaving.code == status_of("interrupted"):
            print("interrupted: what had not finished has no verdict.", file=sys.stderr)
        raise
    except (KeytraceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(status_of("could not run"))
    except Exception:  # noqa: BLE001
        # Python's own status for a crash is 1, which here means a leak.
        traceback.print_exc()
        sys.exit(status_of("could not run"))
