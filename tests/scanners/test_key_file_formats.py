# SPDX-License-Identifier: MIT
"""Key files as tools and editors save them. Each finds its secret and nothing public."""

import base64
import json
import logging
import lzma
import random
import string
import subprocess
import uuid
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from keytrace import KeytraceError, read_key_file, scan
from keytrace.scanners.known.forms import forms
from tests.scanners.planting import amid, key_of, schedule

KEY, PUBLIC = key_of(32), key_of(32, "public")
HEX, BASE64 = KEY.hex(), base64.b64encode(KEY).decode()
PUBLIC64 = base64.b64encode(PUBLIC).decode()
ARRAY = ", ".join(f"{byte:#04x}" for byte in KEY)
PHRASE = "bluewhale sunrise"
WORDS = "gravity machine north sort system female filter attitude volume fold club stay"


def url64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@pytest.fixture
def shell(tmp_path):
    """Runs in a folder whose file `k` holds the key."""
    (tmp_path / "k").write_bytes(KEY)
    (tmp_path / "home").mkdir(0o700)

    def run(command):
        command = f"export GNUPGHOME=$PWD/home; {command}"
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True)
        return done.stdout

    return run


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "volume.key"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return replace(read_key_file(path), name="renamed")

    return read


def verdict(secret, in_memory):
    return scan(amid(in_memory), [secret]).verdict


def assert_traces_the_aes_key(secret):
    assert verdict(secret, KEY) == "leak"
    assert verdict(secret, schedule(KEY)[-16:]) == "leak"
    assert verdict(secret, PUBLIC + PUBLIC.hex().encode() + PUBLIC64.encode()) == "clean"


@pytest.mark.parametrize(
    "command",
    [
        *(f"xxd {options} k" for options in ("", "-p", "-u", "-g1", "-g4 -c8", "-e", "-i", "-i <")),
        *(f"hexdump {options} k" for options in ("", "-C")),
        *(f"od {options} k" for options in ("-x", "-tx1", "-Ax -tx1z", "-Ad -tx8", "-An -tx1")),
        *(f"od -An {options} k" for options in ("-tx2", "-tx4", "-tu1", "-td1")),
        *(f"basenc --{name} k" for name in ("base64", "base64url", "base32", "base16", "z85")),
        "xxd -p -c0 k | base64",
        "base64 k | base64",
        "base64 k | xxd -p",
        f"openssl enc -aes-256-cbc -K {HEX} -iv {PUBLIC[:16].hex()} -P",
    ],
    ids=lambda command: command[:24],
)
def test_what_a_tool_prints_for_a_key_is_that_key(read, shell, command):
    assert_traces_the_aes_key(read(shell(command)))


@pytest.mark.parametrize("command", ["xxd", "hexdump", "hexdump -C", "od -x", "od -tx4", "base64"])
@pytest.mark.parametrize("size", [17, 20, 25])
def test_key_of_any_size_is_read_from_a_dump(read, shell, command, size):
    secret = read(shell(f"head -c {size} k | {command}"))
    assert KEY[:size] in [secret.value, *secret.derived.values()]


KEY_FILES = {
    "env": f"KEY={BASE64}\n",
    "env of several": f"# app\nDEBUG=true\nKEY_ID={PUBLIC.hex()}\nexport MASTER_KEY='{HEX}'\n",
    "laravel": f"APP_NAME=Shop\nAPP_KEY=base64:{BASE64}\nDB_PASSWORD=\n",
    "odd name": f"VAULT={HEX}\nPORT=80\n",
    "label": f"AES key: {KEY.hex(' ')}\n",
    "comment behind": f"{HEX}  # the root volume\n",
    "comment above": f"# public key: {PUBLIC64}\r\n{BASE64}\r\n",
    "quoted": f'"{BASE64}" \r\n',
    "powershell": f'$env:KEY = "{BASE64}"\r\n'.encode("utf-16"),
    "wireguard": f"[Interface]\nPrivateKey = {BASE64}\nAddress = 10.0.0.2/32\n\n"
    f"[Peer]\nPublicKey = {PUBLIC64}\nAllowedIPs = 0.0.0.0/0, ::/0\n",
    "json": json.dumps({"publicKey": PUBLIC64, "secretKey": BASE64, "bits": 256}, indent=2),
    "json array": json.dumps({"key": list(KEY), "iv": list(PUBLIC)}),
    "json string": json.dumps(BASE64).replace("/", "\\/"),
    "jwk": json.dumps({"kty": "oct", "kid": PUBLIC64, "k": url64(KEY)}),
    "jwk set": json.dumps(
        {"keys": [{"kty": "OKP", "x": url64(PUBLIC)}, {"kty": "oct", "k": url64(KEY)}]}
    ),
    "toml": f'[vault]\nname = "home"\nkey = """\n{HEX}\n"""\nsalt = "{PUBLIC.hex()}"\n',
    "yaml": f"---\nvault:\n  key: {HEX}\n  public_key: {PUBLIC.hex()}\n",
    "kubernetes": f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ndata:\n  key: {BASE64}\n",
    "c": f"/* Disk.\n */\nstatic const uint8_t key[KEY_SIZE] = {{\n  {ARRAY}, // all\n}};\n",
    "c with iv": f"uint8_t key[] = {{{ARRAY}}};\nuint8_t iv[] = {{{str(list(PUBLIC))[1:-1]}}};\n",
    "c words": "{" + ", ".join(f"{word:#010x}" for word in memoryview(KEY).cast("I")) + "}",
    "c define": f'#define KEY "{HEX}"\n',
    "rust": f"pub const KEY: [u8; 32] = {list(KEY)};\n",
    "go": f"var key = []byte{{{ARRAY}}}\n",
    "java": f"public static byte[] key = new byte[] {{{ARRAY.replace('0x', '(byte) 0x')}}};\n",
    "python": f"key = {KEY!r}\n",
    "decimal bytes": str(list(KEY)),
    "decimal": f"{int.from_bytes(KEY)}\n",
    "base32 in groups": " ".join(
        base64.b32encode(KEY).decode().lower()[at : at + 4] for at in range(0, 52, 4)
    ),
    "otpauth": f"otpauth://totp/me?secret={base64.b32encode(KEY).decode()[:52]}&issuer=Shop",
}


@pytest.mark.parametrize("name", KEY_FILES)
def test_key_is_read_from_among_other_text(read, name):
    assert_traces_the_aes_key(read(KEY_FILES[name]))


PASSPHRASE_FILES = {
    "cmd's echo": f'"{PHRASE}" \r\n',
    "smart quotes": f"\u201c{PHRASE}\u201d\n",
    "env": f"DATABASE_ENCRYPTION_PASSWORD={PHRASE}\n",
    "export": f'export PASSWORD="{PHRASE}"  # from the safe\n',
    "escaped": "PASSWORD=" + PHRASE.replace(" ", "\\ "),
    "label": f"Passphrase: {PHRASE}\n",
    "other label": f"Laptop: {PHRASE}\n",
    "sentence": f"The password is {PHRASE}\n",
    "declared": f"passphrase: '{PHRASE}'\n",
    "comment above": f"# DATABASE_ENCRYPTION_PASSWORD\n\n{PHRASE}\n",
    "comment behind": f"{PHRASE}  # vault\n",
    "yaml": f"passphrase: {PHRASE}\nuser: DATABASE_ENCRYPTION_PASSWORD\n",
    "yaml block": "user: root\npasswords:\n  - >\n    bluewhale\n    sunrise\n",
    "repeated name": f"Password: {PHRASE}\nPassword: seven purple walruses\n",
    "connection": f"Password='{PHRASE}';Server=DATABASE_ENCRYPTION_PASSWORD",
    "echo into base64": base64.b64encode(f"{PHRASE}\n".encode()),
    "ini": f"[client]\nuser=root\npassword={PHRASE}\n",
    "json": json.dumps({"user": "DATABASE_ENCRYPTION_PASSWORD", "password": PHRASE}),
    "url": "postgres://database_encryption:bluewhale%20sunrise@localhost/shop",
    "pgpass": f"localhost:5432:shop:root:{PHRASE}\n",
    "kubernetes": f"kind: Secret\ndata:\n  password: {base64.b64encode(PHRASE.encode()).decode()}",
    "utf-32": f"{PHRASE}\n".encode("utf-32"),
}


@pytest.mark.parametrize("name", PASSPHRASE_FILES)
def test_passphrase_is_traced_without_what_surrounds_it(read, name):
    secret = read(PASSPHRASE_FILES[name])
    assert verdict(secret, PHRASE.encode()) == "leak"
    assert verdict(secret, b"DATABASE_ENCRYPTION_PASSWORD=\0  # from the safe") == "clean"


@pytest.mark.parametrize(
    "line",
    [
        "#1 walrus in the world",
        "{curly} walrus [and] friends",
        "note: walruses never juggle",
        "the key to my heart is: you",
        "e=mc2 says the walrus",
        '"so," said the "walrus"',
        "<walrus> & <carpenter>",
        "CorrectHorseBatteryStapleCorrectHorseBatteryStaple!",
        "123456-654321-209187-550011-387642-019283-746501-662310",
        "31415 26535 11623 46264 33832",
        str(uuid.UUID(bytes=KEY[:16])),
    ],
)
def test_one_line_stays_a_passphrase(read, line):
    secret = read(line + "\n")
    assert (secret.value, secret.kind) == (line.encode(), "passphrase")
    assert verdict(secret, line.encode()) == "leak"


@pytest.mark.parametrize(
    "content",
    [
        "PASSWORD=hunter2",
        "VAULT=hunter2",
        "Laptop: hunter2",
        "hunter2 # the old vault",
        '"hunter2"',
        "aHVudGVyMg==",
    ],
)
def test_wrapping_does_not_make_a_weak_passphrase_traceable(read, content):
    assert verdict(read(content), b"hunter2") == "inconclusive"


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("per_line", [1, 4])
def test_listed_words_are_also_traced_as_one_line(read, per_line, numbered):
    words = [f"{n}. " * numbered + word for n, word in enumerate(WORDS.split(), 1)]
    lines = [" ".join(words[at : at + per_line]) for at in range(0, 12, per_line)]
    assert scan(amid(WORDS.encode()), [read("\r\n".join(lines))]).findings[0].length == len(WORDS)


@pytest.mark.parametrize("template", ["{}", "PASSWORD={}", "A=b\nPW={}", "User: me\nPassword: {}"])
def test_generated_password_is_traced_whole(read, template):
    draw = random.Random(template)
    for start in string.punctuation:
        password = start + "".join(draw.choices(string.printable[:94], k=24))
        secret = read(template.format(password))
        assert password.encode() in [secret.value, *secret.derived.values()]


def test_every_secret_of_a_file_is_traced(read):
    secret = read(f"USER=root\nPASSWORD={PHRASE}\nSIGNING_KEY={HEX}\n")
    assert secret.value == PHRASE.encode()
    assert verdict(secret, PHRASE.encode("utf-32-le")) == "leak"
    assert_traces_the_aes_key(secret)
    assert schedule(KEY)[-16:] in [form.pattern for form in forms(secret)]


def test_text_of_a_keys_size_has_round_keys_but_its_words_are_no_leak(read):
    text = b"Invalid argument walrus!"
    assert verdict(read(text), schedule(text)[-16:]) == "leak"
    assert verdict(read(b"walrus jugglers!the same"), b"it is the same as before") == "clean"


@pytest.mark.parametrize(
    "line", ["my favourite is: operating system", "a walrus in my operating system\n"]
)
def test_further_readings_make_no_leak_of_ordinary_words(read, line):
    for content in line, base64.b64encode(line.encode()):
        assert verdict(read(content), b"ask the operating system first") != "leak"


def test_hex_may_be_a_passphrase_in_utf32(read):
    assert verdict(read(HEX), HEX.encode("utf-32-le")) == "leak"


def test_utf16_of_a_keys_size_is_still_text(read):
    for text in "Müller-Löwe7 üß", "правильный конь":
        assert len(text.encode("utf-16")) == 32
        assert verdict(read(text.encode("utf-16")), text.encode()) == "leak"


def test_age_identity_is_its_scalar_and_not_its_recipient(read, shell):
    identity = shell("age-keygen -o a; age-keygen -o b; cat a")
    recipient, line = shell("age-keygen -y a"), identity.splitlines()[-1]
    scalar = read(identity).derived["Bech32-decoded"]
    # The recipient spells the public key in the same digits, and wg computes that key.
    public = base64.b64decode(shell(f"echo {base64.b64encode(scalar).decode()} | wg pubkey"))
    digits = "".join(f"{b'qpzry9x8gf2tvdw0s3jn54khce6mua7l'.index(c):05b}" for c in recipient[4:56])
    assert int(digits[:256], 2).to_bytes(32) == public
    for secret in read(identity), read(line), read(shell("cat b a")), read(b"AGE_KEY=" + line):
        assert verdict(secret, scalar) == verdict(secret, line) == "leak"
        assert verdict(secret, identity.removesuffix(line[16:] + b"\n") + public) == "clean"
    for content, cause in (recipient, "only public"), (line[:-2], "checksum"):
        with pytest.raises(KeytraceError, match=cause):
            read(content)


def test_wallet_import_format_is_its_scalar(read):
    """The example of the Bitcoin wiki."""
    secret = read("5HueCGU8rMjxEXxiPuD5BDku4MkFqeZyd4dZ1jvhTVqvbTLvyTJ")
    assert secret.derived["Base58-decoded"].hex().startswith("0c28fca386c7a227600b2fe50b7cae11")


@pytest.mark.parametrize("encode", [bytes, bytes.hex, base64.b64encode, lambda k: str(list(k))])
def test_public_half_of_an_ed25519_pair_is_left_out(read, encode):
    public = ed25519.Ed25519PrivateKey.from_private_bytes(KEY).public_key().public_bytes_raw()
    secret = read(encode(KEY + public))
    assert (verdict(secret, KEY), verdict(secret, public)) == ("leak", "clean")


def test_private_jwk_is_its_private_members(read):
    point = {"kty": "EC", "crv": "P-256", "x": url64(PUBLIC), "y": url64(PUBLIC[::-1])}
    secret = read(json.dumps(point | {"d": url64(KEY)}))
    assert (secret.value, secret.kind, secret.derived) == (KEY, "ec-scalar", {})
    secret = read(json.dumps({"kty": "RSA", "n": url64(PUBLIC), "d": url64(KEY), "p": "AQID"}))
    assert (secret.value, secret.derived) == (KEY, {"p": b"\1\2\3"})


@pytest.mark.parametrize(
    "wrap", ["jq -Rs '{private_key: ., private_key_id: 7}'", "base64", "sed 's/^/  /'"]
)
def test_pem_is_read_inside_other_text(read, shell, wrap):
    seed = read(shell("openssl genpkey -algorithm ed25519 | tee pem")).value
    assert read(shell(f"{wrap} < pem")).value == seed


GPG = "gpg --batch --pinentry-mode loopback --passphrase"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        *((f"xxd -p k | {tool}", "is compressed") for tool in ("gzip", "xz", "bzip2", "zstd")),
        ("gzip < k | base64", "is compressed"),
        ("tar c k", "is a container"),
        ("openssl enc -aes-256-cbc -pbkdf2 -k word < k", "is encrypted"),
        ("openssl enc -aes-256-cbc -pbkdf2 -k word -a < k", "is encrypted"),
        ("age -r $(age-keygen | age-keygen -y) k", "is encrypted"),
        ("age -a -r $(age-keygen | age-keygen -y) k", "is encrypted"),
        ("od k", "not in hex"),
        ("od -An k", "not in hex"),
        ("od -c k", "not in hex"),
        ("cat k k k | xxd | sed 2d", "do not add up"),
        ("sha256sum k", "other characters"),
        ("openssl genpkey -algorithm ed25519 | openssl pkey -text -noout", "PEM file"),
        ("openssl ecparam -genkey -name prime256v1 | openssl ec -text -noout", "PEM file"),
    ],
)
def test_what_a_tool_wrapped_is_refused_with_the_cause(read, shell, command, cause):
    with pytest.raises(KeytraceError, match=cause):
        read(shell(command))


def test_openpgp_files_are_refused(read, shell):
    try:
        shell(f"{GPG} '' --quick-generate-key test ed25519")
        for armour in "", "-a":
            with pytest.raises(KeytraceError, match="is an OpenPGP key"):
                read(shell(f"{GPG} '' {armour} --export-secret-keys"))
            with pytest.raises(KeytraceError, match="is encrypted"):
                read(shell(f"{GPG} word --s2k-count 65536 {armour} -c < k"))
    finally:
        shell("gpgconf --kill gpg-agent")


REFUSED = {
    "cp1251": ("правильная лошадь батарея\r\n".encode("cp1251"), "not in UTF-8"),
    "cp1251 of 32 bytes": ("правильная лошадь батарея скрепа".encode("cp1251"), "not in UTF-8"),
    "latin-1 of 24 bytes": ("größere Strassenbahn 12\n".encode("latin-1"), "not in UTF-8"),
    "shift-jis": ("ただしいうまのでんち\n".encode("shift-jis") + b"\n", "not in UTF-8"),
    "utf-16 without a mark": ("правильная лошадь".encode("utf-16-le"), "not in UTF-8"),
    "c string": (PHRASE.encode() + b"\0", "control characters"),
    "lzma": (lzma.compress(KEY, lzma.FORMAT_ALONE), "is compressed"),
    "tor": (b"== ed25519v1-secret: type0 ==\0\0\0" + KEY + PUBLIC, "mixes text and binary"),
    "title": (f"My vault\n{PHRASE}\n", "no format"),
    "pass": (f"{PHRASE}\nlogin: root\n", "no format"),
    "csv": (f"user,password\nroot,{PHRASE}\n", "no format"),
    "xml": (f"<password>{PHRASE}</password>", "markup"),
    "cut json": (f'{{"password": "{PHRASE}", ', "damaged JSON"),
    "yaml aliases": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "none that holds a secret",
    ),
    "no secret": ("host=db\nuser=root\n", "none that holds a secret"),
    "two unnamed": (f"A={HEX}\nB={PUBLIC.hex()}\n", "whether it is secret"),
    "weak beside strong": (f"KEY={HEX}\nPASSWORD=hunter2\n", "too short"),
    "variable": ("USER=root\nPASSWORD=${VAULT_PASSWORD}\n", "names a variable"),
    "sops": (f"password: ENC[AES256_GCM,data:{BASE64}]\nsops:\n  version: 3\n", "is encrypted"),
    "ansible": (f"$ANSIBLE_VAULT;1.1;AES256\n{HEX}\n", "is encrypted"),
    "public label": (f"PublicKey = {PUBLIC64}\n", "only public"),
    "public comment": (f"# public key: {PUBLIC64}\n", "only public|other characters"),
    "public jwk": (json.dumps({"kty": "OKP", "x": url64(PUBLIC)}), "only public"),
    "comments": (f"# the key\n# {HEX}\n", "only comments"),
    "openvpn": (f"-----BEGIN OpenVPN Static key V1-----\n{HEX}\n", "kind of armour"),
    "git lfs": (f"version https://git-lfs.github.com/spec/v1\noid sha256:{HEX}\nsize 9", "format"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_file_that_is_not_understood_is_refused_with_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(KeytraceError, match=cause) as refusal:
        read(content)
    assert not any(part in str(refusal.value) for part in (HEX[:8], BASE64[:8], PHRASE[:8]))


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        ("correct horse battery staple\n", "a passphrase of 28 bytes"),
        (KEY, "an AES key of 32 bytes (raw bytes)"),
        (BASE64, "a passphrase of 44 bytes, and as an AES key of 32 bytes (base64-decoded)"),
    ],
    ids=["passphrase", "raw", "base64"],
)
def test_reading_is_logged(read, caplog, content, reading):
    with caplog.at_level(logging.INFO, "keytrace"):
        read(content)
    (message,) = caplog.messages
    assert message.endswith(f"volume.key as {reading}")
