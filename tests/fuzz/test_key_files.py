# SPDX-License-Identifier: MIT
"""A damaged key file is refused, or still gives a secret that would find its key."""

import base64
import re
import subprocess
from codecs import BOM_UTF8

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from keytrace.errors import KeytraceError
from keytrace.scanners.keyfile import read_key_file
from tests.fuzz.image_corpus import KEY, SAMPLES
from tests.fuzz.mutations import garble, mistype

PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
FORM, PLAIN = serialization.PrivateFormat, serialization.NoEncryption()
EC_KEY = ec.derive_private_key(int.from_bytes(KEY), ec.SECP521R1())
ED_KEY = ed25519.Ed25519PrivateKey.from_private_bytes(KEY)
FILES = {
    **{path.name: path.read_bytes() for path in sorted((SAMPLES / "keys").iterdir())},
    "array": ("{" + ", ".join(map(hex, KEY)) + "};\n").encode(),
    "base64": base64.encodebytes(KEY),
    "table": f"root: 0 2048 crypt aes-xts-plain64 {KEY.hex()} 0 8:2 4096\n".encode(),
    "ec.pem": EC_KEY.private_bytes(PEM, FORM.TraditionalOpenSSL, PLAIN),
    "ec.der": EC_KEY.private_bytes(DER, FORM.PKCS8, PLAIN),
    "ed25519.pem": ED_KEY.private_bytes(PEM, FORM.PKCS8, PLAIN),
    "ed25519.ssh": ED_KEY.private_bytes(PEM, FORM.OpenSSH, PLAIN),
}
FRAGMENT = 12


def spellings(original):
    """Each way that the whole key stands in the file. Base64 has three alignments."""
    hexes = [KEY.hex(), *(KEY.hex(separator) for separator in " :")]
    texts = [*hexes, *map(str.upper, hexes), ", ".join(map(hex, KEY))]
    forms = [KEY, *(text.encode() for text in texts)]
    for lead in range(3):
        forms.append(base64.b64encode(bytes(lead) + KEY)[4 * bool(lead) :].rstrip(b"=")[:-1])
    return [form for form in forms if form in squeezed(original)]


def squeezed(data):
    return data.replace(b"\n", b"").replace(b"\t", b"").replace(b"  ", b" ") + data


@pytest.mark.parametrize("name", FILES)
def test_damaged_key_file_is_not_misread(fuzz, tmp_path, name):
    original, path = FILES[name], tmp_path / "key"
    forms = spellings(original)
    assert forms

    def check(generator):
        if name.endswith((".bin", ".der")) or generator.random() < 0.3:
            data = garble(generator, original, [range(len(original))])
        else:
            data = mistype(generator, original.decode()).encode()
        path.write_bytes(data)
        try:
            secret = read_key_file(path)
        except KeytraceError as refusal:
            assert KEY.hex()[20:28] not in str(refusal).lower()
            return "refused"
        values = [secret.value, *secret.derived.values()]
        assert all(values)
        finds_key = any(KEY[at:][:FRAGMENT] in value for value in values for at in range(21))
        # More digits around a bare key make another key, and nothing can tell.
        before = rb"(?<![\w+/-])" if name == "base64" else b""
        uncommented = re.sub(rb"(?m)^[ \t]*#.*", b"", data.removeprefix(BOM_UTF8))
        is_there = any(re.search(before + re.escape(form), uncommented) for form in forms)
        is_shifted = KEY.hex() in secret.value.hex()
        assert finds_key or is_shifted or not is_there, f"misread: {data[:300]}"
        return "key" if finds_key else "another secret"

    fuzz(check, cases=60)


def test_damaged_rsa_key_is_refused_or_keeps_a_prime(fuzz, tmp_path):
    command = "openssl genrsa -traditional 1024 | openssl rsa -traditional -outform der"
    original = subprocess.run(command, shell=True, capture_output=True, check=True).stdout
    numbers = serialization.load_der_private_key(original, None).private_numbers()
    primes, path = [prime.to_bytes(64) for prime in (numbers.p, numbers.q)], tmp_path / "key"

    def check(generator):
        path.write_bytes(data := garble(generator, original, [range(16), range(len(original))]))
        try:
            secret = read_key_file(path)
        except KeytraceError:
            return "refused"
        values = b"".join([secret.value, *secret.derived.values()])
        assert all(prime in values for prime in primes if prime in data)
        return "key"

    fuzz(check, cases=40)
