# SPDX-License-Identifier: MIT
import base64
import hashlib
import random
import re
import subprocess
from pathlib import Path

import pytest

from keytrace.errors import KeytraceError
from keytrace.scanners.keyfile import read_key_file
from keytrace.scanners.known.forms import forms

KEYS = Path(__file__).parents[1] / "samples" / "keys"
KEY = (KEYS / "raw.bin").read_bytes()
HEX = KEY.hex()
LUKS_DUMP = (KEYS / "luksdump.txt").read_text()


def table(cipher: str, key: str) -> str:
    return f"root: 0 2048 crypt {cipher} {key} 0 8:2 4096 1 allow_discards\n"


@pytest.fixture
def read(tmp_path):
    def read(content: str | bytes):
        path = tmp_path / "volume.key"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_key_file(path)

    return read


def run(command: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(command.split(), input=stdin, capture_output=True, check=True).stdout


def printed_number(pem: bytes, label: str) -> int:
    """As `openssl pkey -text` prints it."""
    text = run("openssl pkey -text -noout", pem).decode()
    digits = re.search(rf"^{label}:\n((?: +[0-9a-f:]+\n)+)", text, re.MULTILINE)[1]
    return int(re.sub(r"[\s:]", "", digits), 16)


@pytest.mark.parametrize("path", sorted(KEYS.iterdir()), ids=lambda path: path.name)
def test_every_sample_is_the_same_key(path):
    secret = read_key_file(path)
    assert (secret.name, secret.value) == (path.stem, KEY)
    assert secret.kind == ("xts" if path.stem == "luksdump" else "aes")


@pytest.mark.parametrize(
    "content",
    [
        f"  0X{HEX.upper()} \r",
        KEY.hex(" "),
        KEY.hex("-"),
        KEY.hex("\t", 4),
        KEY.hex(" ").replace(" ", "\u00a0"),
        f"{HEX[:21]}\r\n{HEX[21:]}",
        f"# the root volume\r'{HEX}'",
        "{" + ", ".join(hex(byte) for byte in KEY) + "};",
        " ".join(f"0x{word}" for word in KEY.hex(" ", 4).split()),
        ":".join(f"{byte:x}" for byte in KEY),
        "".join(f"\\x{byte:02x}" for byte in KEY),
        f"{HEX}\r\n".encode("utf-16"),
        HEX.encode("utf-16-be"),
        KEY + b"\n",
        KEY + b"\r\n",
    ],
)
def test_key_is_read_however_it_is_written(read, content):
    secret = read(content)
    assert (secret.value, secret.kind) == (KEY, "aes")


@pytest.mark.parametrize(("size", "kind"), [(16, "aes"), (32, "aes"), (64, "xts"), (512, "bytes")])
def test_raw_key_is_never_taken_for_text(read, size, kind):
    generator = random.Random(size)
    starts = [b"", b"\0", b"a\0", b"\0\0", b"\x30" + bytes([size - 2 & 0x7F])]
    for start in starts + ([b"\xff\xfe", b"\xfe\xff"] if size <= 64 else []):
        for _ in range(40):
            value = (start + generator.randbytes(size))[:size]
            secret = read(value)
            assert (secret.value, secret.kind) == (value, kind)


@pytest.mark.parametrize(
    ("cipher", "kind"),
    [
        ("aes-xts-plain64", "xts"),
        ("capi:xts(aes)-plain64", "xts"),
        ("aes-cbc-essiv:sha256", "aes"),
        ("serpent-xts-plain64", "bytes"),
    ],
)
def test_dmsetup_table_gives_the_kind(read, cipher, kind):
    secret = read("vg-home: 0 4096 linear 253:0 2048\n" + table(cipher, HEX))
    assert (secret.value, secret.kind) == (KEY, kind)


@pytest.mark.parametrize("version", ["luks1", "luks2"])
def test_cryptsetup_dump_gives_the_volume_key(read, tmp_path, version):
    volume_key = hashlib.sha512(KEY).digest()
    (tmp_path / "key").write_bytes(volume_key)
    (disk := tmp_path / "disk").write_bytes(bytes(3 << 20))
    small = "--luks2-keyslots-size 256k" if version == "luks2" else ""
    run(
        f"/sbin/cryptsetup -q luksFormat {disk} --type {version} {small} --disable-locks "
        f"--pbkdf pbkdf2 --pbkdf-force-iterations 1000 -s 512 --volume-key-file {tmp_path}/key",
        b"passphrase",
    )
    dump = f"/sbin/cryptsetup -q --disable-locks luksDump {disk}"
    secret = read(run(f"{dump} --dump-volume-key", b"passphrase"))
    assert (secret.value, secret.kind) == (volume_key, "xts")
    with pytest.raises(KeytraceError, match="--dump-volume-key"):
        read(run(dump))


@pytest.mark.parametrize("convert", ["cat", "openssl pkey", "openssl pkey -outform der"])
@pytest.mark.parametrize("curve", ["sect163k1", "prime256v1", "secp521r1"])
def test_ec_key_is_its_scalar(read, curve, convert):
    pem = run(f"openssl ecparam -genkey -name {curve}")
    secret = read(run(convert, pem))
    assert (int.from_bytes(secret.value), secret.kind) == (printed_number(pem, "priv"), "ec-scalar")


@pytest.mark.parametrize("form", ["", "-traditional", "-outform der"])
def test_rsa_key_is_its_private_numbers_only(read, form):
    pem = run("openssl genrsa 1024")
    secret = read(run(f"openssl pkey {form}", pem))
    labels = ["privateExponent", "prime1", "prime2", "exponent1", "exponent2", "coefficient"]
    traced = [int.from_bytes(value) for value in (secret.value, *secret.derived.values())]
    assert traced == [printed_number(pem, label) for label in labels]


def test_ed25519_key_brings_its_expanded_scalar(read):
    """RFC 8032, section 5.1.5."""
    secret = read(bytes.fromhex("302e020100300506032b657004220420") + KEY)
    assert (secret.value, secret.derived["scalar"]) == (KEY, hashlib.sha512(KEY).digest()[:32])


def test_openssh_key_is_read_and_its_public_half_is_refused(read, tmp_path):
    path = tmp_path / "id"
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", path], check=True)
    secret = read_key_file(path)
    subprocess.run(["ssh-keygen", "-q", "-p", "-m", "pem", "-N", "", "-f", path], check=True)
    assert int.from_bytes(secret.value) == printed_number(path.read_bytes(), "priv")
    with pytest.raises(KeytraceError, match="only public"):
        read_key_file(tmp_path / "id.pub")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-aes128 -passout pass:word", "is encrypted"),
        ("-aes128 -passout pass:word -traditional", "is encrypted"),
        ("-pubout", "only public"),
        ("-pubout -outform der", "not an unencrypted private key"),
    ],
)
def test_key_without_readable_private_part_is_refused(read, options, cause):
    pem = run("openssl ecparam -genkey -noout -name prime256v1")
    with pytest.raises(KeytraceError, match=cause):
        read(run(f"openssl pkey {options}", pem))


@pytest.mark.parametrize(
    ("content", "passphrase"),
    [
        ("correct horse battery staple \r\n\r\n", "correct horse battery staple"),
        ("\ufeff口令 👩\u200d🔧\n", "口令 👩\u200d🔧"),
        ("磁盘的口令\r\n".encode("utf-16"), "磁盘的口令"),
        ("decade1234\n", "decade1234"),
        (f"passphrase: {HEX[:33]}\n", HEX[:33]),
    ],
)
def test_other_text_is_a_passphrase(read, content, passphrase):
    secret = read(content)
    assert (secret.value, secret.kind) == (passphrase.encode(), "passphrase")


def test_words_run_together_are_no_base64_key(read):
    text = "CorrectHorseBatteryStapleCorrectHorseBatteryStaple!"
    assert read(f"passphrase: {text}").value == text.encode()
    assert read(text.lower()).value == text.lower().encode()


def test_pem_that_lost_its_armour_is_still_the_key(read):
    assert (
        read(base64.b64encode(bytes.fromhex("302e020100300506032b657004220420") + KEY)).value == KEY
    )


def test_nested_pkcs8_is_refused(read):
    der = b""
    for _ in range(2000):
        inner = bytes.fromhex("020100300906072a8648ce3d02010482") + len(der).to_bytes(2) + der
        der = (
            b"\x30\x82" + len(inner).to_bytes(2) + inner
            if der
            else b"\x30\x82\1\4\4\x82\1\0" + bytes(256)
        )
    with pytest.raises(KeytraceError, match="is DER, but"):
        read(der)


def test_rsa_key_with_a_wrong_exponent_is_refused(read):
    pem = run("openssl genrsa 1024")
    der = bytearray(run("openssl pkey -outform der", pem))
    der[der.index(printed_number(pem, "privateExponent").to_bytes(128)[-40:])] ^= 1
    with pytest.raises(KeytraceError, match="is DER, but"):
        read(bytes(der))


def test_decomposed_passphrase_is_also_traced_as_typed(read):
    patterns = [form.pattern for form in forms(read("sta\u0308ple\u00a0horse"))]
    assert "stäple horse".encode() in patterns


@pytest.mark.parametrize("encode", [base64.encodebytes, base64.urlsafe_b64encode])
def test_base64_text_is_also_traced_decoded(read, encode):
    assert KEY in read(encode(KEY)).derived.values()


@pytest.mark.parametrize("strays", [b"0", b"abc"])
def test_base64_key_is_traced_behind_stray_digits(read, strays):
    assert KEY in read(strays + base64.b64encode(KEY).rstrip(b"=")).derived.values()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff \r\n", "is empty"),
        (HEX[:-1], "63 hex digits"),
        (HEX[:15] + "O" + HEX[16:32], "other characters"),
        (f"{HEX} é".encode("latin-1"), "other characters"),
        (f"0x{HEX[:8]} 0x{HEX[9:16]} 0x{HEX[17:24]}", "different widths"),
        (LUKS_DUMP[: LUKS_DUMP.index("50 a4")], "128 of the key's 256 bits"),
        (LUKS_DUMP * 2, "2 volume keys"),
        (table("aes-xts-plain64", "0" * 64), "--showkeys"),
        (table("aes-xts-plain64", ":64:logon:cryptsetup:8bf2ff03-d0"), "keyring"),
        (table("aes-xts-plain64", HEX) + table("aes-xts-plain64", HEX[::-1]), "2 volume keys"),
        (table("aes-xts-plain64", f"{HEX[:22]} {HEX[22:]}"), "other characters"),
        (bytes.fromhex("302e020100300506032b657104220420") + KEY, "is DER, but"),
        ("No devices found\n", "no crypt target"),
        (f"-----BEGIN EC PRIVATE KEY-----\n{HEX}", "damaged"),
        (bytes(2 << 20), "too large"),
        ("\u0301\u0316" * 200_000, "over 8,192 bytes"),
        (b"\0" + HEX.encode(), "in hex, but"),
        (f"use {base64.b64encode(KEY).decode()} today", "in base64, but"),
        ("----BEGIN PRIVATE KEY-----\nMC4C\n", "damaged"),
        ("PuTTY-User-Key-File-3: ssh-ed25519\n", "damaged"),
        (bytes.fromhex("30250201010420") + bytes(32), "is DER, but"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_doubtful_file_is_refused_without_quoting_it(read, tmp_path, content, cause):
    with pytest.raises(KeytraceError, match=cause) as refusal:
        read(content)
    message = str(refusal.value).replace(str(tmp_path), "")
    assert "volume.key" in message
    assert not re.search("[0-9a-f]{7}", message)
    assert refusal.value.__suppress_context__


@pytest.mark.parametrize(
    "typed", [HEX, "hunter2", "walrus/juggles.txt", "walrus" * 900, "wal\0rus"], ids=range(5)
)
def test_secret_given_in_place_of_a_path_is_not_repeated(typed):
    with pytest.raises(KeytraceError, match="cannot read the key file: no such file") as refusal:
        read_key_file(typed)
    assert typed[:3] not in f"{refusal.value} {refusal.value.__context__}"


def test_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(KeytraceError, match=f"{tmp_path.name}: Is a directory"):
        read_key_file(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "//Zk3qW9xTb7Rm2LpV8yHc4NdJ6sGa1FeU5oKi0wXnBtQr\nmC7hYv2Ep9Lz4AuS6jDf8g==\n",
        "0x" * 1500 + "_" + "0x" * 1500 + bytes(range(200, 8, -6)).hex(),
    ],
    ids=["base64 that starts like a comment", "far too long for a password"],
)
def test_key_is_not_dropped_or_buried_in_silence(tmp_path, text):
    (tmp_path / "key").write_text(text)
    with pytest.raises(KeytraceError, match=r"comment or a passphrase|looks like a key"):
        read_key_file(tmp_path / "key")
