# SPDX-License-Identifier: MIT
"""A key in a compressed page cannot be seen, so zram and zswap rule out a clean verdict."""

import pytest

from tests.programs.test_disk_encryption import debian_kernel
from tests.sweeps import sweep

ZRAM = "echo 16M > /sys/block/zram0/disksize && mkswap /dev/zram0 && swapon /dev/zram0"
USES = {
    "zram": ZRAM,
    "zram-reset": f"{ZRAM} && swapoff /dev/zram0 && echo 1 > /sys/block/zram0/reset",
    "zswap": "echo Y > /sys/module/zswap/parameters/enabled && mkswap /dev/vdb && swapon /dev/vdb",
}
SCENARIO = """
modules = ["zram"]
disks = [{{size_mib = 16}}]
secrets.key = {{}}
steps = [
    {{checkpoint = "before", expect = "clean"}},
    {{run = "{use}"}},
    {{checkpoint = "after", expect = "clean"}},
    {{run = "cat > /kept", stdin = "key"}},
    {{checkpoint = "kept", expect = "leak"}},
]
"""


@pytest.mark.guest
@pytest.mark.parametrize("use", sweep(USES, in_ci=["zram-reset"]))
def test_guest_that_has_compressed_memory_is_not_clean(run_keytrace, tmp_path, verdicts, use):
    (tmp_path / "mine.toml").write_text(SCENARIO.format(use=USES[use]))
    # The cloud kernel, which other tests fetch too, has no zswap.
    kernel = debian_kernel("6.12", "amd64" if use == "zswap" else "cloud-amd64")
    done = run_keytrace("run", "mine.toml", "--kernel", kernel)
    assert verdicts() == {"before": "clean", "after": "inconclusive", "kept": "leak"}
    assert done.returncode == 3 and "no_zram_or_zswap" in done.stdout
