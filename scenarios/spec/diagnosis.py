# SPDX-License-Identifier: MIT
"""Says what is wrong with a scenario file, by key and with a suggestion."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from pydantic import ValidationError

from keytrace.scenarios.redaction.shapes import data_spans
from keytrace.scenarios.spec.schema import Scenario
from keytrace.scenarios.spec.steps import Section

KEYS = set(Scenario.model_fields).union(*(table.model_fields for table in Section.__subclasses__()))
# pydantic names each branch of a union that it tried.
BRANCHES = ("<run>", "<checkpoint>", "[key]", "str", "list[str]")


def faults(invalid: ValidationError) -> Iterator[str]:
    """No value is quoted, since a user may have put a key where none belongs."""
    for error in invalid.errors():
        # Tables in an array count from 1, as people count steps.
        path = (f"[{at + 1}]" if isinstance(at, int) else f".{_shown(at)}" for at in error["loc"])
        key = "".join(part for part in path if part[1:] not in BRANCHES).lstrip(".")
        message = error["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if error["type"] == "extra_forbidden":
            written = str(error["loc"][-1])
            guesses = get_close_matches(written.lower(), KEYS - {written}, n=1)
            message = "unknown key here." + (f" Did you mean {guesses[0]}?" if guesses else "")
        elif error["type"] == "missing":
            message = "this key is required."
        yield f"{key}: {message}" if key else message


def _shown(name: str) -> str:
    """What is not even close to a name may be a secret in the wrong place."""
    is_name = re.fullmatch(r"[\w.+/-]{0,40}", name, re.ASCII) and not any(data_spans(name))
    return name if is_name or name in BRANCHES else "(withheld)"
