# SPDX-License-Identifier: MIT
"""What a run leaves when it dies at the worst moment, and where its scratch files go."""

import os
import subprocess
import sys

from keytrace.harness.build.processes import dying_with_us


def test_child_does_not_start_if_its_parent_has_died_already():
    command = [*dying_with_us("KILL"), "echo", "a b"]
    assert subprocess.check_output(command) == b"a b\n"
    # As an orphan would, it finds that its parent is not the process that made the command.
    adopted = subprocess.run(["sh", "-c", '"$@"; true', "sh", *command], capture_output=True)
    assert adopted.stdout == b""


def test_keys_do_not_go_to_another_disk_when_tmpdir_is_full(tmp_path):
    script = 'mount -t tmpfs -o size=4k none "$0" && echo > "$0/filler" && exec "$@"'
    program = "import keytrace.harness.machine.scratch as s; s.ScratchFile().file.write(b'key')"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    done = subprocess.run(
        [*private, sys.executable, "-c", program],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "No space left" in done.stderr
