# SPDX-License-Identifier: MIT
"""Text from users, images and guests, which must not drive a terminal or a page."""

import json
from pathlib import Path

LONGEST_LINE = 4096


def printable(text: str) -> str:
    """One line, with an escape for each control, direction mark or other sign that acts unseen."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(text: str) -> str:
    """For prose and table cells, where a line break means no more than a space."""
    return printable(text.replace("\n", " ").replace("\t", " "))


def read_line(path: Path) -> str:
    """A file of one line, however an editor or a shell saved it. An image is not read whole."""
    with path.open("rb") as file:
        contents = file.read(LONGEST_LINE)
    return contents.decode(json.detect_encoding(contents), errors="replace").strip()
