# SPDX-License-Identifier: MIT
"""Text of several lines or named values: JSON, TOML, YAML, and lines of NAME=VALUE."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from typing import NamedTuple

from keytrace.scanners.keyfile import labels
from keytrace.scanners.keyfile.key import ENCRYPTED, LEAVE_ONLY_THE_KEY, Unusable
from keytrace.scanners.keyfile.notations import checksummed

_COMMENT = re.compile(r"#(?!define |\d)|//|;\s|/\*.*\*/$|(?:REM|rem) ")
# A passphrase can start with #, and a line of base64 with //.
_MAY_BE_SECRET = re.compile(r"#[^#!\s]\S{7,}|//(?=\S*\w)\S{8,}")
_C_COMMENT = re.compile(r"^[ \t]*/\*(?:(?!/\*).)*?\*/", re.DOTALL | re.MULTILINE)
_ARRAY = re.compile(r"(?:=\s*)?[{\[]\s*(?:\(byte\) ?)?-?\d[^{}\[\]]*[}\]]")
_SECTION = re.compile(r"\[+[\w .\"-]+\]+|---|[{}];?")
_WORD_LIST = re.compile(r"(?:(?:\d{1,2}[.):]?\s+)?[^\W\d_]{1,12}(?:\s+|\Z))+")
_MIN_LISTED_WORDS = 4
_MAX_VALUES = 10_000
_NO_VALUE = re.compile(r"""(?i)|""|''|true|false|yes|no|null|none|\{|[~.]*/[\w./-]*\.\w+""")
_ELSEWHERE = re.compile(r"\$\{|\$\(|\$[A-Z_]+$|\{\{")
_CIPHERTEXT = re.compile(r"ENC[\[(]|\$ANSIBLE_VAULT|^encrypted:")


class Field(NamedTuple):
    place: str
    """Such as "value 2". A name could be part of a passphrase, so it is never shown."""
    role: labels.Role
    spellings: list[str]


def content_lines(text: str) -> list[str]:
    """Without comments, and with each array on one line. A lone line is never a comment."""
    if len(text.splitlines()) == 1:
        return [text]
    text = _ARRAY.sub(_on_one_line, _C_COMMENT.sub("", text))
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    content = [line for line in lines if not _COMMENT.match(line)]
    if not content:
        raise Unusable(f"has only comments. {LEAVE_ONLY_THE_KEY}")
    if any(_MAY_BE_SECRET.fullmatch(line) for line in lines):
        raise Unusable(f"has a line that may be a comment or a passphrase. {LEAVE_ONLY_THE_KEY}")
    return content


def _on_one_line(array: re.Match[str]) -> str:
    if "\n" not in array[0] or not re.match(r"[^\n]*[,{\[]\s*(?:\n|//|/\*|#)", array[0]):
        return array[0]
    return " ".join(re.sub(r"/\*.*?\*/|(?://|#).*", "", array[0]).split())


def listed_words(lines: list[str]) -> str | None:
    """A recovery phrase that is written in rows, with or without numbers, as one line."""
    text = "\n".join(lines)
    words = re.findall(r"[^\W\d_]+", text)
    per_line = [len(re.findall(r"[^\W\d_]+", line)) for line in lines]
    is_regular = len(set(per_line)) == 1 or (len(words) >= 12 and len(words) % 3 == 0)
    is_list = (
        is_regular and len(words) >= _MIN_LISTED_WORDS and (max(per_line) == 1 or len(words) >= 12)
    )
    return " ".join(words) if is_list and text.islower() and _WORD_LIST.fullmatch(text) else None


def load_json(text: str) -> object:
    """None unless the text is an object, or a list of strings or objects."""
    try:
        tree = json.loads(text) if text[0] in "{[" else None
    except (ValueError, RecursionError):
        return None
    return tree if tree and not _is_numbers(tree) else None


def of(tree: object) -> list[Field]:
    leaves = list(islice(_leaves(tree, "unknown", 0), _MAX_VALUES))
    if len(leaves) == _MAX_VALUES:
        raise Unusable(f"has {_MAX_VALUES:,} values or more. {LEAVE_ONLY_THE_KEY}")
    return _numbered([(role, [value]) for role, value in leaves])


def are_lines_of_fields(text: str) -> bool:
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    return len(lines) > 1 and all(_COMMENT.match(each) or labels.assignment(each) for each in lines)


def of_lines(lines: list[str], text: str) -> list[Field]:
    _refuse_if_encrypted(text)
    with suppress(ValueError, RecursionError):
        return of(tomllib.loads(text))
    # Unless they nest, lines of NAME: VALUE may be a note, in which # and & mean nothing.
    tree = _load_yaml(text) if re.search(r"(?m)^(?:[ \t]+\S|- )|: \{.*: ", text) else None
    return of(tree) if tree else _numbered(list(_assignments(lines)))


def _load_yaml(text: str) -> object:
    """From its nodes, which keep repeated names and leave every value as it was typed."""
    import yaml

    visits = count()

    def plain(node: yaml.Node) -> object:
        if next(visits) > _MAX_VALUES:
            raise RecursionError("aliases multiply the values")
        if isinstance(node, yaml.MappingNode):
            return [{str(plain(name)): plain(value)} for name, value in node.value]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        values = [plain(each) for each in node.value]
        is_array = all(re.fullmatch(r"-?\d{1,3}|0x\w+", str(each)) for each in values)
        return f"[{', '.join(map(str, values))}]" if values and is_array else values

    with suppress(yaml.YAMLError, ValueError, RecursionError):
        documents = list(yaml.compose_all(text, yaml.BaseLoader))
        is_mapping = all(isinstance(each, yaml.MappingNode) for each in documents)
        # A declaration such as `key: bytes = ...` is valid YAML too.
        if is_mapping and not re.search(r"(?m)^[^#\n]* = ", text):
            return [plain(each) for each in documents]
    return None


def _assignments(lines: list[str]) -> Iterator[tuple[labels.Role, list[str]]]:
    for line in lines:
        if (
            checksummed.is_among(line)
            and len(line.split()) == 1
            and line.replace("-", "").isalnum()
        ):
            yield "secret", [line]
        elif not _SECTION.fullmatch(line):
            if not (pair := labels.assignment(line)):
                raise Unusable(
                    "has several lines, and is in no format that keytrace knows. "
                    + LEAVE_ONLY_THE_KEY
                )
            yield labels.role_of(pair[0]), labels.spellings(pair[1])


def _leaves(tree: object, role: labels.Role, depth: int) -> Iterator[tuple[labels.Role, str]]:
    if depth > 32:
        raise Unusable(f"is nested too deeply. {LEAVE_ONLY_THE_KEY}")
    if isinstance(tree, dict):
        if "ciphertext" in tree:
            raise Unusable(ENCRYPTED)
        for name, value in tree.items():
            yield from _leaves(value, _role(name, role), depth + 1)
    elif isinstance(tree, list) and not _is_numbers(tree):
        if role == "secret" and all(isinstance(each, str) for each in tree):
            tree = [words] if tree and (words := listed_words(tree)) else tree
        for value in tree:
            yield from _leaves(value, role, depth + 1)
    elif tree is not None:
        yield role, str(tree)


def _role(name: str, parent: labels.Role) -> labels.Role:
    """What lies under `secrets` or `public` is so too, unless its own name says otherwise."""
    own = labels.role_of(name)
    return parent if own == "unknown" or (own, parent) == ("secret", "public") else own


def _is_numbers(tree: object) -> bool:
    return isinstance(tree, list) and bool(tree) and all(isinstance(each, int) for each in tree)


def _numbered(values: list[tuple[labels.Role, list[str]]]) -> list[Field]:
    values = [each for each in values if not _NO_VALUE.fullmatch(each[1][0].strip())]
    for role, (value, *_) in values:
        _refuse_if_encrypted(value)
        if role == "secret" and _ELSEWHERE.match(value):
            raise Unusable("names a variable in place of its secret. Write the secret itself.")
    return [Field(f"value {number}", *each) for number, each in enumerate(values, 1)]


def _refuse_if_encrypted(text: str) -> None:
    if _CIPHERTEXT.search(text):
        raise Unusable(ENCRYPTED)
