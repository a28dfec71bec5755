# SPDX-License-Identifier: MIT
"""JSON Web Keys and sets of them: RFC 7517, RFC 7518 section 6, and RFC 8037."""

import base64
from typing import Any

from keytrace.scanners.keyfile.key import ONLY_PUBLIC, Key, Unusable, key_of_size
from keytrace.scanners.keyfile.private_key import ed25519_key

_RSA_NUMBERS = {"p": "p", "q": "q", "dp": "dp", "dq": "dq", "qi": "qinv"}


def is_jwk(tree: object) -> bool:
    members = _members(tree)
    return bool(members) and all(isinstance(each, dict) and "kty" in each for each in members)


def keys_in(tree: object) -> list[Key]:
    private = [each for each in _members(tree) if "k" in each or "d" in each]
    if not private:
        raise Unusable(ONLY_PUBLIC)
    try:
        return [_key(each).via(f"JWK {number}") for number, each in enumerate(private, 1)]
    except (KeyError, TypeError, ValueError):
        raise Unusable("is a JWK that is damaged or of an unknown type. Use hex.") from None


def _members(tree: object) -> list[Any]:
    members = tree.get("keys", [tree]) if isinstance(tree, dict) else tree
    return members if isinstance(members, list) else []


def _key(members: dict[str, Any]) -> Key:
    def decoded(name: str) -> bytes:
        digits = members[name] + "=="
        if not (value := base64.urlsafe_b64decode(digits)):
            raise ValueError("an empty member")
        return value

    match members["kty"]:
        case "oct":
            return key_of_size(decoded("k"))
        case "EC":
            return Key(decoded("d"), "ec-scalar")
        case "OKP" if members.get("crv") == "Ed25519":
            return ed25519_key(decoded("d"))
        case "OKP":
            return Key(decoded("d"), "bytes")
        case "RSA":
            numbers = {
                ours: decoded(name) for name, ours in _RSA_NUMBERS.items() if name in members
            }
            return Key(decoded("d"), "bytes", numbers)
    raise ValueError("an unknown type of key")
