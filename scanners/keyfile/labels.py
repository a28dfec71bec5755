# SPDX-License-Identifier: MIT
"""What surrounds a secret on its line: a name, quotes, a comment or the rest of a URL."""

import json
import re
import shlex
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote

Role = Literal["secret", "public", "unknown"]

_SECRET_WORD = re.compile(
    r".*(?:key|secret|password|passwd|passwort|phrase|token|psk)s?"
    r"|pass|pw|pwd|seed|mnemonic|private|priv|sk|dek|kek|scalar|identity"
)
_PUBLIC_WORD = re.compile(r"pub|pub(?:lic)?keys?|public|publishable|recipients?|fingerprint")
# A name that ends in one of these says something about a key, or goes with one.
_DESCRIBING_WORD = re.compile(
    r"u?u?id|kid|file|path|dir|name|type|size|len|length|bits|ops|usage|alg|algorithm|cipher|mode"
    r"|format|version|hint|iv|salt|nonce|tag|hash|digest|checksum|sha|commit|cert|certificate|crt"
    r"|created|expires|expiry|date|at|ttl|mgmt|management|encoding|arn"
)
_DECLARATION = re.compile(r"\b(?:const|static|final|let|var|byte|String) ")
_VARIABLE = re.compile(r"(?:export |set )?[A-Z]{2}[A-Z_]{2,}[0-9]?")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_ASSIGNMENTS = (
    re.compile(r"(\$env:\w+)\s*=\s*(.*)"),
    re.compile(
        r"""(?:- )?["']?([\w$\[][\w .$*&<>;()\[\]/'-]{0,79}?)["']?\s*(?::=\s|=>\s|[=:])\s*(.*)"""
    ),
    re.compile(r"#define\s+(\w+)\s+(.*)"),
)
_QUOTED = re.compile(
    r"""(?:"{3}(.+?)"{3}|["\u201c\u201e](.+?)["\u201c\u201d]|['`\u2018](.+?)['`\u2019])"""
    r"[,;]?(?:\s*(?:#|//).*)?"
)
_EMBEDDED = (
    re.compile(r"://[^/:@\s]*:(\S+)@"),
    re.compile(
        r"""(?i)(?:[;?&]|\s--|=[^\s=]+ |^(?=.*;[a-z ]{3,}=))"""
        r"(?:password|passphrase|pwd|secret|psk)="
        r"""(?:"([^"]+)"|'([^']+)'|([^;&\s]+))"""
    ),
    re.compile(r"^machine \S+ .*password (\S+)"),
    re.compile(r"^[^:\s]+:(?:\d+|\*):[^:\s]+:[^:\s]+:(.+)"),
)
_ANNOUNCED = re.compile(
    r"(?i)(?:^(?:password|passphrase)|\b(?:password|passphrase|key) is:?)\s+(.+)"
)


class Part(NamedTuple):
    text: str
    """As it stands in the line."""
    spellings: list[str]
    role: Role
    how: str


def role_of(name: str) -> Role:
    name = re.sub(r"\[.*?\]", "", name)
    if _DECLARATION.search(name):
        name = name.split()[-1]
    words = [word.lower() for word in _WORDS.findall(name)]
    if any(map(_PUBLIC_WORD.fullmatch, words)) or (words and _DESCRIBING_WORD.fullmatch(words[-1])):
        return "public"
    return "secret" if any(map(_SECRET_WORD.fullmatch, words)) else "unknown"


def assignment(line: str) -> tuple[str, str] | None:
    """The name and value of NAME=VALUE, NAME: VALUE, or a declaration in a program."""
    match = next(filter(None, (pattern.fullmatch(line) for pattern in _ASSIGNMENTS)), None)
    return (match[1], match[2]) if match and not line.startswith("://", match.end(1)) else None


def parts_of(line: str) -> list[Part]:
    """The parts of a line that may be the secret alone. One whose role is `secret` surely is."""
    parts = [
        Part(text, [unquote(text), text], "secret", "within the line")
        for pattern in _EMBEDDED
        if (found := pattern.search(line))
        for text in filter(None, found.groups())
    ]
    if parts:
        return parts
    if _QUOTED.fullmatch(line):
        return [Part(_bare(line), spellings(line), "secret", "unquoted")]
    name, value = assignment(line) or ("", "")
    if value.strip("= "):
        role = role_of(name)
        is_note = name.isalpha() and line.startswith(f"{name}: ") and " " not in value
        if role == "unknown" and (is_note or _VARIABLE.fullmatch(name)):
            role = "secret"
        # The end of a sentence that happens to have a colon could be in any image.
        is_sentence = len(name.split()) > (3 if role == "secret" or name[0].isupper() else 1)
        if not is_sentence or _QUOTED.fullmatch(value):
            parts.append(Part(_bare(value), spellings(value), role, "after its label"))
        elif " " not in value or re.search(r"\d", value):
            role = "public" if role == "public" else "unknown"
            parts.append(Part(_bare(value), spellings(value), role, "after its label"))
    elif found := _ANNOUNCED.search(line):
        role = "public" if role_of(line[: found.start(1)]) == "public" else "unknown"
        parts.append(Part(_bare(found[1]), spellings(found[1]), role, "after its label"))
    if _bare(line) != line:
        parts.append(Part(_bare(line), [_bare(line)], "secret", "before its comment"))
    return parts


def spellings(value: str) -> list[str]:
    """What a value comes to by the rules of JSON, shells and YAML, the likeliest first."""
    bare, found = _bare(value), []
    if bare != value and value[0] == '"':
        with suppress(ValueError):
            found.append(json.loads(f'"{bare}"'))
    if bare != value and value[0] == "'":
        found.append(bare.replace("''", "'"))
    found.append(bare)
    if not _QUOTED.fullmatch(value):
        found.append(re.split(r"\s[#;]", bare)[0].rstrip().removesuffix(";"))
    with suppress(ValueError):
        words = shlex.split(value)
        found += words if len(words) == 1 else []
    return [each for each in dict.fromkeys(found) if each.strip()] or [value]


def _bare(value: str) -> str:
    if quoted := _QUOTED.fullmatch(value):
        return next(filter(None, quoted.groups()))
    return re.split(r"\s(?:#|//)\s", value)[0].rstrip()
