# SPDX-License-Identifier: MIT
"""From the text of a key file, or of one value in it, to every reading that fits."""

import re
from contextlib import suppress
from dataclasses import replace

from keytrace.scanners.keyfile import binary, dm_crypt, fields, jwk, labels, private_key
from keytrace.scanners.keyfile.key import (
    KIND_BY_SIZE,
    LEAVE_ONLY_THE_KEY,
    ONLY_PUBLIC,
    Key,
    Unusable,
    key_of_size,
)
from keytrace.scanners.keyfile.notations import base64_text, checksummed, hex_text, numbers

PASSPHRASE_LABEL = "passphrase:"
MAX_PASSPHRASE_SIZE = 8192
MAX_TEXT_SIZE = 1 << 16
MAX_SECRETS = 16
NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\x7f\ufffd\ud800-\udfff]")

_MAX_DEPTH = 4
_MARKUP = re.compile(r"<\?xml|<(\w+)[^<>]*>.*</\1>|\{\\rtf|\A\{\s*[\"']\w+[\"']\s*:")
_TOO_LONG = f"is text of over {MAX_PASSPHRASE_SIZE:,} bytes. Of such a passphrase, give a part."


def parse(text: str, depth: int = 0) -> Key:
    """`depth` counts the labels and encodings that the text was found in."""
    # What is left is part of the passphrase whether or not the space around it was meant.
    text = text.strip().strip("\ufeff\u200b").strip()
    if not text:
        raise Unusable("is empty. Put the key in it, as hex or as raw bytes.")
    if text.startswith(PASSPHRASE_LABEL) and not fields.are_lines_of_fields(text):
        return _declared_passphrase(text.removeprefix(PASSPHRASE_LABEL).strip(), depth)
    if depth > _MAX_DEPTH:
        raise Unusable(f"is nested too deeply. {LEAVE_ONLY_THE_KEY}")
    if (tree := fields.load_json(text)) is not None:
        return _all_of(jwk.keys_in(tree)) if jwk.is_jwk(tree) else _chosen(fields.of(tree), depth)
    if key := from_tool_output(text):
        return key
    if len(text) > MAX_TEXT_SIZE:
        raise Unusable(_TOO_LONG)
    lines = fields.content_lines(text)
    if key := _from_notation("\n".join(lines), depth):
        return key
    if len(lines) == 1:
        return _from_line(lines[0], depth)
    if words := fields.listed_words(lines):
        return _passphrase("\n".join(lines)).also(_passphrase(words).via("words joined"))
    return _chosen(fields.of_lines(lines, text), depth)


def from_tool_output(text: str) -> Key | None:
    return private_key.from_pem(text) or dm_crypt.from_luks_dump(text) or dm_crypt.from_table(text)


def refuse_stray_key(text: str) -> None:
    for notation, module in (("hex", hex_text), ("base64", base64_text)):
        if module.holds_key(text):
            raise Unusable(
                f"looks like a key in {notation}, but has other characters too. "
                + LEAVE_ONLY_THE_KEY
            )


def _from_notation(text: str, depth: int) -> Key | None:
    """Text that is a key in one notation throughout."""
    if key := checksummed.parse(text):
        return key
    if found := numbers.parse(text):
        if len(found.value) not in KIND_BY_SIZE:
            binary.refuse_container(found.value)
        key = _from_decoded(found.value, depth).via(found.how).also(*found.others)
        return key.also(_passphrase(text).via("as text")) if numbers.may_be_typed(text) else key
    if text.isdigit() or numbers.is_identifier(text):
        return _with_decodings(text, depth)
    if base64_text.parse(text):
        if hex_text.holds_key(text):
            refuse_stray_key(text)
        return _with_decodings(text, depth)
    return None


def _from_decoded(data: bytes, depth: int) -> Key:
    """What a notation stands for can be a key file in its turn."""
    if key := private_key.from_bytes(data):
        return key
    text = data.decode(errors="replace")
    if NOT_TEXT.search(text):
        if len(data) not in KIND_BY_SIZE:
            binary.refuse_structure(data)
    elif len(text.strip().splitlines()) > 1 or text.startswith('{"'):
        return parse(text, depth + 1)
    else:
        with suppress(Unusable):
            return key_of_size(data).also(parse(text, depth + 1))
    return key_of_size(data)


def _with_decodings(text: str, depth: int) -> Key:
    """Text that decodes to a key may be meant either way, so both are traced."""
    key = _passphrase(text).also(*numbers.readings_of_passphrase(text))
    if len(key.value) in KIND_BY_SIZE:
        key = key.also(key_of_size(key.value, "raw bytes"))
    for how, data in base64_text.decodings(text).items():
        binary.refuse_container(data)
        decoded = _from_decoded(data, depth).via(how)
        if decoded.value != data:
            return decoded  # The text spells public parts too.
        if not base64_text.is_short_text(data):
            key = key.also(decoded)
        elif (words := Key(data.strip(), "passphrase", how=how)).is_distinctive:
            key = key.also(words, *decoded.others)
        else:
            return words.also(key)  # Else its absence would pass for clean.
    return replace(key, derived=base64_text.shifted_readings(text))


def _from_line(line: str, depth: int) -> Key:
    """One line stays a passphrase, unless a label or quotes are all that surround a key."""
    if len(line) > MAX_PASSPHRASE_SIZE:
        raise Unusable(_TOO_LONG)
    if _MARKUP.search(line):
        raise Unusable(f"is markup or damaged JSON, which is not read. {LEAVE_ONLY_THE_KEY}")
    parts = labels.parts_of(line) if depth < _MAX_DEPTH else []
    for part in parts:
        if _holds_key(part.text) and not _holds_key(line.replace(part.text, " ")):
            if part.role == "public":
                raise Unusable(ONLY_PUBLIC)
            return _from_spellings(part.spellings, depth).via(part.how)
    if not (numbers.may_be_typed(line) or base64_text.is_most_of(line)):
        refuse_stray_key(line)
    if checksummed.is_among(line):
        raise Unusable(f"has other text beside its key. {LEAVE_ONLY_THE_KEY}")
    key = _with_decodings(line, depth)
    for part in parts:
        with suppress(Unusable):
            key = key.also(_from_spellings(part.spellings, depth).via(part.how))
        if part.role == "secret" and not key.span and key.value == line.encode():
            start = key.value.rindex(part.text.encode())
            key = replace(key, span=(start, start + len(part.text.encode())))
    return key


def _from_spellings(spellings: list[str], depth: int) -> Key:
    first, *others = spellings
    return parse(first, depth + 1).also(*(_passphrase(each) for each in others if each.strip()))


def _declared_passphrase(text: str, depth: int) -> Key:
    key = _passphrase(text)
    for spelling in labels.spellings(text):
        key = key.also(_passphrase(spelling).via("unquoted"))
        with suppress(Unusable):
            key = key.also(_from_notation(spelling, depth) or _with_decodings(spelling, depth))
    return key


def _chosen(found: list[fields.Field], depth: int) -> Key:
    """The fields whose names say that they are secret, or else the only one that holds a key."""
    secret = [field for field in found if field.role == "secret"]
    unnamed = [f for f in found if f.role == "unknown" and _holds_key(f.spellings[0])]
    if len(unnamed) > (0 if secret else 1):
        raise Unusable(
            f"has a value that looks like a key ({unnamed[0].place}), but whose name does not say "
            "whether it is secret. Leave only the secret ones in it."
        )
    if not (chosen := secret or unnamed):
        raise Unusable(
            "has fields, but none that holds a secret under a name such as key or password. "
            + LEAVE_ONLY_THE_KEY
        )
    return _all_of([_from_spellings(f.spellings, depth).via(f.place) for f in chosen])


def _all_of(keys: list[Key]) -> Key:
    if len(keys) > MAX_SECRETS:
        raise Unusable(f"holds {len(keys)} secrets. Put at most {MAX_SECRETS} in one file.")
    if len(keys) > 1 and (weak := [key for key in keys if not key.is_distinctive]):
        raise Unusable(
            f"holds several secrets, and one ({weak[0].how}) is too short or patterned to trace. "
            "Take it out."
        )
    return keys[0].also(*keys[1:])


def _holds_key(text: str) -> bool:
    return (
        hex_text.holds_key(text)
        or base64_text.holds_key(text)
        or checksummed.is_among(text)
        or numbers.is_array(text)
    )


def _passphrase(text: str) -> Key:
    if not text:
        raise Unusable("is empty. Put the key in it, as hex or as raw bytes.")
    if NOT_TEXT.search(text):
        raise Unusable("has a value with control characters. Write the key in hex.")
    if len(value := text.encode()) > MAX_PASSPHRASE_SIZE:
        raise Unusable(_TOO_LONG)
    return Key(value, "passphrase")
