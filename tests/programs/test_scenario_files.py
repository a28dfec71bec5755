# SPDX-License-Identifier: MIT
"""What is said of a scenario file that is wrong, and what is accepted as the same."""

import base64
import os

import pytest

from keytrace import Secret, read_key_file
from keytrace.errors import KeytraceError
from keytrace.scenarios.run.selection import select_cells
from keytrace.scenarios.spec.files import find_scenario, load_scenario

GOOD = """
programs = ["cat"]
[secrets.key]
[[steps]]
run = "cat"
stdin = "key"
[[steps]]
checkpoint = "end"
expect = "clean"
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("programs", "program", "program: unknown key here. Did you mean programs?"),
        ("stdin", "stdn", "steps[1].stdn: unknown key here. Did you mean stdin?"),
        ("checkpoint", "checkpont", "steps[2].checkpont: unknown key here. Did you mean checkpo"),
        ('"clean"', '"gone"', "steps[2].expect: Input should be 'leak', 'clean' or 'either'"),
        ('expect = "clean"', "", "steps[2].expect: this key is required"),
        ('"key"', '"kye"', "steps[1]: unknown secret 'kye'. Did you mean key?"),
        ('stdin = "key"', "", "secrets.key: no step gets it"),
        ('"end"', '"../end"', "steps[2].checkpoint: String should match"),
        ('"end"', '"end"\nmedium = "disk"', "steps[2].disk: there is no disk 0"),
        ('"end"', '"end"\ndisk = 0', 'steps[2].disk: this key needs medium = "disk"'),
        ('checkpoint = "end"\nexpect = "clean"', 'run = "true"', "steps: nothing is judged"),
        ("programs", 'states = ["S4"]\nprograms', "states: unknown state 'S4'. Did you mean s4?"),
        ("programs", 'targets = ["ecc"]\nprograms', "targets: a scenario with steps is its own"),
        ('["cat"]', '["./cat"]', "cat is no executable file"),
        ("[secrets.key]", "[secrets.key]\nlength = 4", "secrets.key.length: Input should be great"),
        ("[secrets.key]", '[secrets.key]\nfile = "absent"', "cannot read the key file"),
        ("[secrets.key]", '[secrets.key]\nkind = "aes"\nlength = 20', "the kind aes does not"),
        ("[secrets.key]", '[secrets.key]\n[[disks]]\nimage = "absent"', "disks[1].image: "),
        (GOOD, 'states = ["s3"]\ntargets = ["tresr"]', "targets: unknown target 'tresr'. Did you"),
        (GOOD, 'states = ["s3"]\nstates_for.ecc = []', "states_for.ecc: List should have at least"),
        ('run = "cat"', 'run = "cat\\u0000"', "steps[1].run: no path or command can hold a NUL"),
        ("programs", f'files = ["{"x" * 300}"]\nprograms', "File name too long"),
        ("programs", f"memory_mib = {1 << 40}\nprograms", "memory_mib: Input should be less"),
        ("programs", f"disks = [{{size_mib = {1 << 70}}}]\nprograms", "size_mib: the most is"),
        (GOOD, 'states = ["s3"]\nprograms = ["cat"]', "programs: this key needs steps"),
    ],
)
def test_fault_is_named_with_its_file_and_key(tmp_path, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text(GOOD.replace(old, new))
    with pytest.raises(KeytraceError) as raised:
        select_cells([str(path)])
    assert str(raised.value).startswith(f"{path}: ") and message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 300_000, "over 256 KiB"),
        ("a." * 50_000 + "a = 1", "dots"),
        ("a = " + "[" * 9000, "nests"),
    ],
    ids=["size", "dots", "depth"],
)
def test_file_past_a_limit_is_refused(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(KeytraceError, match=message):
        load_scenario(str(path))


def test_more_files_than_a_guest_can_hold_are_refused(tmp_path, monkeypatch):
    (path := tmp_path / "mine.toml").write_text(f'files = ["data", "data/b"]\n{GOOD}')
    (tmp_path / "data").mkdir()
    for name in "abc":
        with (tmp_path / "data" / name).open("wb") as sparse:
            sparse.truncate(2**29)
    assert select_cells([str(path)])

    os.truncate(tmp_path / "data/a", 2**30)
    with pytest.raises(KeytraceError, match=r"with .*/data, the guest would get over .* 2 GiB"):
        select_cells([str(path)])

    os.truncate(tmp_path / "data/a", 0)
    monkeypatch.setattr("keytrace.harness.build.user_files.MAX_FILES", 3)
    with pytest.raises(KeytraceError, match="over 3 files"):
        select_cells([str(path)])


def test_file_saved_on_windows_means_the_same(tmp_path):
    path = tmp_path / "luks.toml"
    path.write_text(find_scenario("luks-suspend").read_text(), "utf-8-sig", newline="\r\n")
    assert load_scenario(str(path)) == load_scenario("luks-suspend")


def test_checkpoints_of_a_state_take_its_own_expectations(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(f'states = ["s3", "s4"]\n{GOOD}\n[expect.s4]\ndisk = "leak"')
    s3, s4 = select_cells([str(path)])
    assert s4.expects("image", "hibernation") == "leak"
    assert s4.expects("resumed", "ram") == s3.expects("asleep", "ram") == "clean"


def test_step_lends_no_expectation_to_a_checkpoint_of_its_name(
    kernel, run_keytrace, tmp_path, results
):
    leaky = GOOD.replace('run = "cat"', 'run = "cat > /tmp/copy"').replace('"clean"', '"leak"')
    (tmp_path / "mine.toml").write_text(f'states = ["swap"]\n{leaky.replace("end", "swapping")}')
    done = run_keytrace("run", "mine.toml")
    step, of_state, *_ = results()["cells"][0]["checkpoints"]
    assert (step["name"], step["expected"], step["verdict"]) == ("swapping", "leak", "leak")
    assert (of_state["name"], of_state["expected"]) == ("swap.swapping", "clean")
    assert done.returncode == 1, done.stdout + done.stderr


@pytest.mark.parametrize("contents", [base64.b64encode(bytes(range(99, 3, -3))), "pass phrase ä"])
def test_key_file_gives_the_same_secret_as_an_option_as_in_the_scenario(tmp_path, contents):
    (tmp_path / "key").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    (tmp_path / "plain.toml").write_text(GOOD)
    (tmp_path / "named.toml").write_text(
        GOOD.replace("[secrets.key]", '[secrets.key]\nfile = "key"')
    )
    key = read_key_file(tmp_path / "key")
    (as_option,) = select_cells([str(tmp_path / "plain.toml")], key=key)
    (as_named,) = select_cells([str(tmp_path / "named.toml")])
    assert as_option.trial().secrets == as_named.trial().secrets == [key]
    assert key.kind == "passphrase"


def test_built_in_target_traces_what_was_derived_from_the_users_key():
    key = Secret("mine", os.urandom(32), "bytes", {"hashed": os.urandom(32)})
    (cell,) = select_cells([], ["tresor"], ["normal"], key=key)
    assert cell.trial().secrets[0] == Secret("volume", key.value, "aes", key.derived)
