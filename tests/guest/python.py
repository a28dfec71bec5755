# SPDX-License-Identifier: MIT
"""A disk from which a guest runs the real `keytrace` command, with the host's Python."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import keytrace

# Lists every file that Python needs to have imported the modules that it is given.
PROBE = """
import importlib, json, re, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
files = re.findall(r" (/.*)", open("/proc/self/maps").read())
for module in list(sys.modules.values()):
    files += [vars(module).get("__file__"), vars(module).get("__cached__")]
    # These import parts of themselves late, or hide them behind wrappers.
    if vars(module).get("__name__") in ("typer", "pydantic", "cryptography"):
        files += module.__path__
print(json.dumps([file for file in files if file]))
"""
ROOT = "/lab"
PYTHON = Path(sys.executable).resolve()


def make_python_disk(disk, size, modules, paths, folder):
    """An ext2 image in which `paths`, and all that `modules` need, are where they are here."""
    files = json.loads(subprocess.check_output([sys.executable, "-c", PROBE, *modules]))
    files = {Path(file) for file in files} | {PYTHON, *paths}
    # Programs ask for a library by the name of a link to it.
    programs = [file for file in files if ".so" in file.name or file.parent.name == "bin"]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    files |= {Path(word) for word in listing.split() if word.startswith("/") and word[-1] != ":"}

    for file in sorted(files):
        copy = folder / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            shutil.copytree(file, copy, dirs_exist_ok=True)
        elif file.is_file():
            shutil.copy2(file, copy)
    command = ["/sbin/mke2fs", "-qF", "-t", "ext2", "-b", "4096", "-m", "0", "-d", folder]
    subprocess.run([*command, disk, f"{size // 1024}k"], check=True, capture_output=True)


async def mount_python_disk(guest, index):
    await guest.run(f"mkdir {ROOT} && mount -t ext2 {guest.disks[index].device} {ROOT}")
    for name in ("dev", "proc", "sys", "tmp"):
        await guest.run(f"mkdir -p {ROOT}/{name}")
    for name in ("dev", "proc", "sys"):
        await guest.run(f"mount -o bind /{name} {ROOT}/{name}")


def keytrace_in_guest(*arguments, **environment):
    search = [str(Path(keytrace.__file__).parents[1]), *filter(None, sys.path)]
    settings = {"PYTHONPATH": ":".join(search), "PYTHONUTF8": "1", **environment}
    python = [PYTHON, "-SB", "-c", "from keytrace.cli import main; main()", *arguments]
    words = ["env", *(f"{name}={value}" for name, value in settings.items())]
    return shlex.join(map(str, [*words, "/bin/chroot", ROOT, *python]))
