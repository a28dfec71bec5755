# SPDX-License-Identifier: MIT
"""The exposure map, with one row for each configuration."""

from keytrace.harness.dma.exposure import Access
from keytrace.reports.table import Row, Table
from keytrace.scenarios.lab.exposure import ExposureMap


def exposure_table(measured: ExposureMap) -> Table:
    rows = measured.configurations
    places = list(dict.fromkeys(place for row in rows for place in row.kernel))
    audited = ("device-domains", "direct-regions", "invalidation")
    places += ["low RAM", "unmapped page"]
    headings = ("Configuration", *places, *(f"Audit:\n{name}" for name in audited))
    lines = []
    for row in rows:
        if row.audit and row.low_ram and row.unmapped_page:
            accesses = map(_describe, (*row.kernel.values(), row.low_ram, row.unmapped_page))
            statuses = (row.audit[name].status for name in audited)
            words = [*accesses, *statuses, "yes" if row.audit_agrees else "NO"]
        else:
            words = ["inconclusive"]
        lines.append(Row([row.configuration, *words], alarming=not row.audit_agrees))
    return Table("exposure", "What a device can reach", (*headings, "Agrees"), lines)


def _describe(access: Access) -> str:
    return "+".join(["read"] * access.read + ["write"] * access.write) or "refused"
