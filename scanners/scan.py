# SPDX-License-Identifier: MIT
"""Scanning one image for known secrets, markers and the structures of unknown keys."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.model.scan_result import ScanResult, SecretReport
from keytrace.model.secret import Secret
from keytrace.model.verdict import decide
from keytrace.scanners.engine.listing import MAX_FINDINGS, Listing
from keytrace.scanners.engine.pipeline import ImageSource, Progress, Search, run_searches
from keytrace.scanners.images import Image
from keytrace.scanners.known.information import is_distinctive
from keytrace.scanners.known.markers import MarkerSearch
from keytrace.scanners.known.readings import aes_keys, readings
from keytrace.scanners.known.search import SecretSearch
from keytrace.scanners.structures.aes.intact.search import ScheduleSearch
from keytrace.scanners.structures.der import DerSearch
from keytrace.scanners.verdict import READ_WHOLE, scan_grounds

MAX_VALUE_SIZE = 8192


def scan(
    image: ImageSource,
    secrets: Sequence[Secret] = (),
    *,
    markers: Mapping[str, bytes] | None = None,
    show_keys: bool = False,
    symbols: str | os.PathLike[str] | None = None,
    raw: bool = False,
    max_findings: int = MAX_FINDINGS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Scan a path ("-" is stdin), a blob of bytes or an open image. Safe from several threads.

    `markers` are public strings to be counted; they never affect the verdict. `raw` reads the
    image as plain bytes whatever it looks like, and lets a blob be all zeros, as registers may be.
    `max_findings` caps each sort of finding.
    `symbols` is the vmlinux that ran in the image, by which findings get their owners.
    """
    markers = markers or {}
    _validate(secrets, markers, max_findings, threads)
    if symbols:
        from keytrace.scanners.owners import name_owners
        from keytrace.scanners.owners.vmlinux import check_vmlinux

        if isinstance(image, bytes | Image):
            raise KeytraceError("owners are read from a file. Give its path along with symbols.")
        check_vmlinux(Path(symbols))
    listing = Listing(max_findings)
    distinctive = [secret for secret in secrets if is_distinctive(secret)]
    secret_search = SecretSearch(distinctive, listing) if distinctive else None
    marker_search = MarkerSearch(markers) if markers else None
    by_pattern = [search for search in (secret_search, marker_search) if search]
    aes_names = [(key, s.name) for s in distinctive for key in aes_keys(s).values()]
    names = {reading.value: s.name for s in distinctive for reading in readings(s)}
    searches: list[Search] = [
        *by_pattern,
        ScheduleSearch(aes_names, listing, show_keys),
        DerSearch(names, listing, show_keys),
    ]
    margin = max((2 * search.longest_pattern for search in by_pattern), default=0)
    report = run_searches(
        image, searches, raw=raw, progress=progress, margin=margin, threads=threads
    )

    searched = secret_search.reports() if secret_search else {}
    reports = [searched.get(s.name, SecretReport(name=s.name, distinctive=False)) for s in secrets]
    findings = [finding.model_copy(update={"image": report.path}) for finding in listing.findings]
    findings.sort(key=lambda finding: (finding.layer, finding.address))
    verdict, reason = decide(scan_grounds([report], reports, findings), READ_WHOLE)
    if symbols:
        report.owner_problem = name_owners(findings, report.path, Path(symbols), secrets, raw=raw)
    counts = marker_search.counts if marker_search else {}
    return ScanResult(
        verdict=verdict,
        reason=reason,
        images=[report],
        secrets=reports,
        findings=findings,
        findings_omitted=listing.omitted,
        markers={name: dict(by_layer) for name, by_layer in counts.items()},
    )


def _validate(
    secrets: Sequence[Secret], markers: Mapping[str, bytes], max_findings: int, threads: int | None
) -> None:
    if max_findings < 1 or (threads is not None and threads < 1):
        raise KeytraceError("max_findings and threads must be at least 1.")
    for name, count in Counter(secret.name for secret in secrets).items():
        if count > 1:
            raise KeytraceError(f"{count} secrets are named {name!r}. Give each its own name.")
    values = [(secret.name, secret.value) for secret in secrets]
    values += [item for secret in secrets for item in secret.derived.items()]
    for name, value in [*values, *markers.items()]:
        if not 0 < len(value) <= MAX_VALUE_SIZE:
            raise KeytraceError(
                f"{name!r} has {len(value):,} bytes, but a value to search for must have from 1 "
                f"to {MAX_VALUE_SIZE:,}. Of a longer one, give a part."
            )
