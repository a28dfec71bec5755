# SPDX-License-Identifier: MIT
"""`keytrace audit`."""

from pathlib import Path
from typing import Annotated

import typer

from keytrace.model.exit_status import status_of


def audit(
    root: Annotated[
        Path, typer.Option(help="Read /sys, /proc and the rest from under this folder.")
    ] = Path("/"),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Read how this machine is set up against DMA and memory attacks. Changes nothing."""
    import json

    from keytrace import audit as auditing
    from keytrace.reports.audit import audit_lines

    result = auditing.audit(root)
    print(json.dumps(result.model_dump(), indent=2) if as_json else "\n".join(audit_lines(result)))
    raise typer.Exit(status_of(result.status))
