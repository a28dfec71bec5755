# SPDX-License-Identifier: MIT
"""Tables in Markdown, ready for the docs."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text: int = 1) -> None:
    """All but the first `text` columns are figures. Each row shows as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * text + "--:|" * (len(header) - text), flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)
