# SPDX-License-Identifier: MIT
"""Private keys in PEM, DER or OpenSSH form, reduced to the numbers that are not public.

Specified in RFC 7468 (PEM), RFC 5958 (PKCS #8), RFC 5915 (EC) and RFC 8017 (RSA).
"""

import base64
import hashlib
import re

from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat import asn1
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, x25519

from keytrace.scanners.keyfile import binary
from keytrace.scanners.keyfile.key import ENCRYPTED, ONLY_PUBLIC, Key, Unusable

MAX_RSA_BITS = 1 << 16

_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{0,32})PRIVATE KEY-----(.*?)(?:-----|\Z)", re.DOTALL)
_PUBLIC_TEXT = re.compile(
    r"BEGIN [A-Z0-9 ]{0,32}(?:PUBLIC|CERTIFICATE|PARAMETERS)|\b(?:ssh-\w+|ecdsa-sha2-\w+) AAAA"
)
_STRAY_ARMOUR = re.compile(r"PRIVATE KEY-|PuTTY-User-Key-File")
_ARMOURED_MESSAGE = re.compile(r"BEGIN (?:PGP MESSAGE|AGE ENCRYPTED)|age-encryption.org/v1")
_DESCRIPTION = re.compile(r"-Key:.{0,40}\s{1,2}(?:priv|pub|[mM]odulus|p\w+-key):")
_INTEGER, _OCTET_STRING, _SEQUENCE = b"\x02", b"\x04", b"\x30"
_EC_PUBLIC_KEY = bytes.fromhex("06072a8648ce3d0201")
_SHORTEST_DER = 36

_HAS_PASSPHRASE = "is encrypted. Decrypt it with `openssl pkey` or `ssh-keygen -p`."
_NOT_READ = "holds a private key that is damaged, or is not RSA, EC, Ed25519 or X25519. Use hex."


def from_pem(text: str) -> Key | None:
    blocks = _BLOCK.findall(text)
    if not blocks:
        if "BEGIN PGP PRIVATE" in text:
            raise Unusable(binary.OPENPGP)
        if _DESCRIPTION.search(text):
            raise Unusable("is what `openssl -text` prints of a key. Name the key's PEM file.")
        if _ARMOURED_MESSAGE.search(text):
            raise Unusable(ENCRYPTED)
        if _STRAY_ARMOUR.search(text):
            raise Unusable(_NOT_READ)
        if _PUBLIC_TEXT.search(text):
            raise Unusable(ONLY_PUBLIC)
        if "-----BEGIN " in text:
            raise Unusable("has a kind of armour that keytrace does not read. Use hex.")
        return None
    if len(blocks) > 1:
        raise Unusable(f"holds {len(blocks)} private keys. Give each a file of its own.")
    ((label, body),) = blocks
    if label == "ENCRYPTED " or "ENCRYPTED\n" in body.replace("\r", "\n"):
        raise Unusable(_HAS_PASSPHRASE)
    # In a string, each line ends with a backslash and an n.
    body = "".join(re.sub(r"\\[rn]", "", body).split())
    try:
        if label == "OPENSSH ":
            pem = f"-----BEGIN {label}PRIVATE KEY-----\n{body}\n-----END {label}PRIVATE KEY-----\n"
            return _private_numbers(
                serialization.load_ssh_private_key(
                    pem.encode(), None, unsafe_skip_rsa_key_validation=True
                )
            )
        return _load_der(base64.b64decode(body, validate=True))
    except TypeError:
        raise Unusable(_HAS_PASSPHRASE) from None
    except (ValueError, UnsupportedAlgorithm, InternalError):
        raise Unusable(_NOT_READ) from None


def from_bytes(data: bytes) -> Key | None:
    """A key in DER, or an Ed25519 seed with its public key behind it, as libsodium keeps them."""
    if len(data) == 64:
        public = ed25519.Ed25519PrivateKey.from_private_bytes(data[:32]).public_key()
        if public.public_bytes_raw() == data[32:]:
            return ed25519_key(data[:32])
    return _from_der(data)


def ed25519_key(seed: bytes) -> Key:
    expanded = hashlib.sha512(seed).digest()
    return Key(seed, "bytes", {"scalar": expanded[:32], "prefix": expanded[32:]}, "Ed25519")


def _from_der(data: bytes) -> Key | None:
    """Return None unless the bytes are a DER sequence, which a random key all but never is."""
    try:
        if len(asn1.decode_der(list[asn1.TLV], data)) < 2 or len(data) < _SHORTEST_DER:
            return None
    except ValueError:
        return None
    try:
        return _load_der(data)
    except (TypeError, ValueError, UnsupportedAlgorithm, InternalError):
        raise Unusable(
            "is DER, but not an unencrypted private key. Convert it with `openssl pkey`."
        ) from None


def _load_der(der: bytes, *, wrapped: bool = False) -> Key:
    # cryptography has dropped the binary curves, such as K-163, so EC keys are taken apart here.
    fields = [(f.tag_bytes, bytes(f.data)) for f in asn1.decode_der(list[asn1.TLV], der)]
    if len(fields) >= 2 and fields[0] == (_INTEGER, b"\x01") and fields[1][0] == _OCTET_STRING:
        if not any(fields[1][1]):
            raise ValueError("no scalar")
        return Key(fields[1][1], "ec-scalar", how="EC")
    if len(fields) >= 3 and fields[1][0] == _SEQUENCE and fields[1][1].startswith(_EC_PUBLIC_KEY):
        if wrapped:
            raise ValueError("PKCS #8 does not nest")
        return _load_der(fields[2][1], wrapped=True)
    # The full check tests the primes, which takes minutes for a large key.
    return _private_numbers(
        serialization.load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
    )


def _private_numbers(key: object) -> Key:
    if isinstance(key, rsa.RSAPrivateKey):
        numbers = key.private_numbers()
        _check_rsa(numbers)
        others = {
            "p": numbers.p,
            "q": numbers.q,
            "dp": numbers.dmp1,
            "dq": numbers.dmq1,
            "qinv": numbers.iqmp,
        }
        derived = {name: _big_endian(number) for name, number in others.items()}
        return Key(_big_endian(numbers.d), "bytes", derived, "RSA, with its primes")
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return Key(_big_endian(key.private_numbers().private_value), "ec-scalar", how="EC")
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return ed25519_key(key.private_bytes_raw())
    if isinstance(key, x25519.X25519PrivateKey):
        return Key(key.private_bytes_raw(), "bytes", how="X25519")
    raise ValueError("unsupported kind of private key")


def _check_rsa(numbers: rsa.RSAPrivateNumbers) -> None:
    p, q, d, public = numbers.p, numbers.q, numbers.d, numbers.public_numbers
    if not (
        max(public.n, public.e, d, p, q, numbers.iqmp).bit_length() <= MAX_RSA_BITS
        and min(p, q) > 2
        and p * q == public.n
        and (d % (p - 1), d % (q - 1)) == (numbers.dmp1, numbers.dmq1)
        and d * public.e % (p - 1) == d * public.e % (q - 1) == numbers.iqmp * q % p == 1
    ):
        raise ValueError("the numbers do not make an RSA key")


def _big_endian(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8, "big")
