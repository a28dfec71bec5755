# SPDX-License-Identifier: MIT
"""`keytrace scan`: search images for keys."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from keytrace.cli.progress import Progress
from keytrace.errors import KeytraceError
from keytrace.model.exit_status import status_of
from keytrace.text import printable

if TYPE_CHECKING:
    from keytrace.model.scan_result import ScanResult, SecretReport


def scan(
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGE...", help="Files, block devices, or - for stdin.")
    ],
    key_files: Annotated[
        list[Path] | None,
        typer.Option("--key-file", metavar="FILE", help="A key to trace. May be repeated."),
    ] = None,
    show_keys: Annotated[bool, typer.Option("--show-keys", help="Print the keys found.")] = False,
    symbols: Annotated[
        Path | None,
        typer.Option(metavar="VMLINUX", help="The kernel that ran, to name each finding's owner."),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Read images as plain bytes.")] = False,
    max_findings: Annotated[
        int, typer.Option(min=1, metavar="N", help="List this many findings of each sort.")
    ] = 1000,
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default one per core, up to 8.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Search memory and disk images for known keys, AES schedules and DER private keys.

    Exits with 0 if clean, 1 on a leak, 2 if it could not run and 3 if inconclusive.
    """
    from keytrace.scanners.keyfile import read_key_files
    from keytrace.scanners.scan import scan as scan_image
    from keytrace.scanners.verdict import combine, unreadable

    secrets = read_key_files(key_files or [])
    if symbols:
        from keytrace.scanners.owners.vmlinux import check_vmlinux

        check_vmlinux(symbols)
    results, failures = [], 0
    for image in images:
        try:
            with Progress(image) as progress:
                result = scan_image(
                    image,
                    secrets,
                    show_keys=show_keys,
                    symbols=symbols,
                    raw=raw,
                    max_findings=max_findings,
                    threads=threads,
                    progress=progress.update,
                )
        except KeytraceError as error:
            # The other images may still show a leak.
            result, failures = unreadable(image, str(error)), failures + 1
            print(printable(f"error: {error}"), file=sys.stderr)
        results.append(result)
    if failures == len(images):
        raise typer.Exit(status_of("could not run"))

    combined = combine(results)
    if as_json:
        print(combined.to_json())
    else:
        print("\n".join(map(printable, _lines(results, combined))))
    raise typer.Exit(status_of(combined.verdict, *["could not run"] * failures))


def _lines(results: list["ScanResult"], combined: "ScanResult") -> Iterator[str]:
    from keytrace.model.finding import KeyStructure

    for result in results:
        for image in result.images:
            yield f"{image.path}: {image.format}, {image.bytes_scanned:,} bytes scanned"
            yield from (f"  problem: {problem}" for problem in image.problems)
            if image.owner_problem:
                yield f"  owners missing: {image.owner_problem}"
        for finding in result.findings:
            unrelated = ", unrelated" if combined.secrets and finding.secret is None else ""
            place = f"{finding.layer} {finding.address or 0:#012x}".strip()
            named = f"{finding.secret}: " if finding.secret else ""
            yield f"  {place}  {named}{finding.description}{unrelated}"
            if finding.owner:
                yield f"    owner: {finding.owner}"
            if isinstance(finding, KeyStructure) and finding.key:
                yield f"    key: {finding.key}"
        if result.findings_omitted:
            yield f"  and {result.findings_omitted:,} more findings (see --max-findings)"
    yield from map(_summarize, combined.secrets)
    yield f"{combined.verdict}: {combined.reason}"


def _summarize(secret: "SecretReport") -> str:
    if not secret.distinctive:
        return f"{secret.name}: not searched for"
    longest, chance = secret.longest_match, secret.chance_match
    return f"{secret.name}: longest match {longest} bytes, by chance {chance}"
