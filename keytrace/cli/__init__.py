# SPDX-License-Identifier: MIT
"""The `keytrace` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import logging
import os
import signal
import sys
import traceback
from itertools import pairwise, takewhile
from types import FrameType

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
from keytrace.cli.run import INCONCLUSIVE, run
from keytrace.cli.scan import scan
from keytrace.errors import KeytraceError
from keytrace.text import require_secret_file

COULD_NOT_RUN = 2
INTERRUPTED = 130
SKIP_THIS_COMMIT = 125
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


class _Termination:
    """SIGTERM first tidies up as Ctrl-C does. A second one ends the process at once."""

    received = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.received = True
        signal.signal(number, signal.SIG_DFL)
        # While an event loop runs, the handler is the loop's. A background job has none.
        interrupt = signal.getsignal(signal.SIGINT)
        (interrupt if callable(interrupt) else signal.default_int_handler)(number, frame)


def main() -> None:
    start_quickly()
    signal.signal(signal.SIGTERM, termination := _Termination())
    bisecting = "--bisect" in takewhile(lambda word: word != "--", sys.argv)
    try:
        _run_command()
    except SystemExit as leaving:
        if bisecting and leaving.code in (COULD_NOT_RUN, INCONCLUSIVE):
            sys.exit(SKIP_THIS_COMMIT)
        raise
    finally:
        if termination.received:
            sys.stdout.flush()
            signal.raise_signal(signal.SIGTERM)


def start_quickly() -> None:
    """Together these are about a third of a short scan."""
    # The libraries' objects live to the end, so searching them for garbage is wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Nothing here multiplies large matrices, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class _EachOnce(logging.Filter):
    """A scenario reads its key files anew for every cell."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


def log_to_stderr() -> None:
    progress = logging.getLogger("keytrace")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    logging.getLogger("keytrace.scanners.keyfile").addFilter(_EachOnce())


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
        if leaving.code == INTERRUPTED:
            print("interrupted: what had not finished has no verdict.", file=sys.stderr)
        raise
    except (KeytraceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_RUN)
    except Exception:  # noqa: BLE001
        # Python's own status for a crash is 1, which here means a leak.
        traceback.print_exc()
        sys.exit(COULD_NOT_RUN)
