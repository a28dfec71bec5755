# SPDX-License-Identifier: MIT
"""Text from users, images and guests, which must not drive a terminal or a page."""

import json
import os
from pathlib import Path

LONGEST_LINE = 4096


def printable(text: str) -> str:
    """One line, with an escape for each sign that acts unseen, such as a direction mark."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def one_line(text: str) -> str:
    """For prose and table cells, where a line break means no more than a space."""
    return printable(text.replace("\n", " ").replace("\t", " "))


def require_secret_file(path: str | Path, what: str) -> None:
    """A name that leads to no file may be the secret itself, so no message may repeat it."""
    if not os.path.lexists(path):
        raise FileNotFoundError(
            f"cannot read {what}: no such file is within reach. Its name is not shown, in case it "
            "is the secret itself. Put the secret in a file, and check the path to it."
        )


def read_line(path: Path) -> str:
    """A file of one line, however an editor or a shell saved it. An image is not read whole."""
    require_secret_file(path, "a file that was named")
    with path.open("rb") as file:
        contents = file.read(LONGEST_LINE)
    return contents.decode(json.detect_encoding(contents), errors="replace").strip()
