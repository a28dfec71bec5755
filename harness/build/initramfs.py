# SPDX-License-Identifier: MIT
"""Builds each part of a guest's filesystem into a cpio archive. Linux unpacks them in a row."""

import hashlib
import logging
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.kernel import MAKE, Kernel
from keytrace.harness.build.patches import apply_patches
from keytrace.harness.build.processes import run_build_step, version_of
from keytrace.harness.build.user_files import libraries_of
from keytrace.harness.build.user_kernel import drivers_of
from keytrace.targets.sdk import Firmware, HostProgram, Module, Program
from keytrace.targets.sdk.parts import BASE, Part, ShellScript, UserFiles

log = logging.getLogger(__name__)

ARCHIVE = "files.cpio"
MODULE_SOURCES = ("*.c", "*.h", "*.S", "*.mk", "Kbuild")
COMPILE = ("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-s")


@dataclass(frozen=True)
class System:
    """All that a guest boots from."""

    linux: Kernel | None
    archives: tuple[Path, ...]
    modules: Mapping[str, Path]
    """Each module by name, with its debug information."""
    user_files: tuple[Path, ...] = ()
    start_up: str = ""
    """A command that each boot needs before the disks can be used."""
    firmware: Path | None = None

    @property
    def kernel(self) -> Kernel:
        assert self.linux, "this system has no Linux"
        return self.linux

    @property
    def vmlinux(self) -> Path | None:
        return self.linux.vmlinux if self.linux and self.linux.vmlinux.is_file() else None


def build_system(kernel: Kernel, parts: Sequence[Part], drivers: Sequence[str] = ()) -> System:
    """Linux and its filesystem. Firmware is left to `build_target`."""
    buildable = (part for part in (*BASE, *parts) if not isinstance(part, UserFiles | Firmware))
    built = {part: build_part(kernel, part) for part in buildable}
    modules = {
        part.name: folder / f"{part.name}.ko"
        for part, folder in built.items()
        if isinstance(part, Module)
    }
    folders, start_up = list(built.values()), ""
    if to_load := drivers_of(kernel, drivers):
        folders.append(_copy_drivers(to_load))
        start_up = " && ".join(f"insmod /lib/drivers/{name}.ko" for name in to_load)
    files = tuple(path for part in parts if isinstance(part, UserFiles) for path in part.paths)
    return System(kernel, tuple(folder / ARCHIVE for folder in folders), modules, files, start_up)


def build_part(kernel: Kernel, part: Part) -> Path:
    match part:
        case Module():
            return _build_module(kernel, part)
        case Program():
            return _build_program(part)
        case HostProgram():
            return _copy_host_program(part)
        case ShellScript():
            return _copy_script(part)
        case UserFiles() | Firmware():
            raise TypeError(f"{part} has no archive of its own")


def _build_module(kernel: Kernel, module: Module) -> Path:
    if not (headers := kernel.headers):
        raise KeytraceError(
            "this target or state needs a module that is built for keytrace's own kernel. "
            "Choose another, or leave out --kernel."
        )
    found = (path for at in module.folders for glob in MODULE_SOURCES for path in at.glob(glob))
    sources = sorted(found, key=lambda path: path.name)

    def build(output: Path, scratch: Path) -> None:
        log.info("building the %s module", module.name)
        purpose, file_name = f"build the {module.name} module", f"{module.name}.ko"
        for source in sources:
            shutil.copy(source, scratch)
        apply_patches(module.patches, scratch)
        run_build_step(purpose, *MAKE, "-j4", f"M={scratch}", "modules", cwd=headers)
        # The copy outside the guest keeps its debug information.
        shutil.copy(scratch / file_name, output)
        installed = _place(scratch, f"lib/{file_name}")
        run_build_step(purpose, "strip", "--strip-debug", "-o", installed, file_name, cwd=scratch)
        _pack(scratch, output)

    names = (source.name for source in sources)
    inputs: list[str | Path] = [kernel.folder.name, *names, *sources, *module.patches]
    return cached(f"module-{module.name}", inputs, build)


def _build_program(program: Program) -> Path:
    path = program.path or f"bin/{program.source.stem}"

    def build(output: Path, scratch: Path) -> None:
        includes = (f"-I{header.parent}" for header in program.headers)
        command = (*COMPILE, *includes, str(program.source), *program.flags)
        purpose = f"compile {program.source.name}"
        run_build_step(purpose, *command, "-o", _place(scratch, path), cwd=scratch)
        shutil.copy(_place(scratch, path), output)
        _pack(scratch, output)

    recipe = " ".join([version_of("gcc"), *COMPILE, *program.flags, path])
    inputs: list[str | Path] = [recipe, program.source, *program.headers]
    return cached(f"program-{program.source.stem}", inputs, build)


def _copy_host_program(program: HostProgram) -> Path:
    executable = shutil.which(program.name)
    if not executable:
        raise KeytraceError(f"{program.name} is not on PATH. Run `keytrace doctor`.")
    files = {str(library)[1:]: library for library in libraries_of(Path(executable))}
    files[f"bin/{program.name}"] = Path(executable)

    def build(output: Path, scratch: Path) -> None:
        for path, original in files.items():
            shutil.copy(original, _place(scratch, path))
        if program.name == "busybox":
            for applet in set(subprocess.check_output([executable, "--list"], text=True).split()):
                if applet != program.name:
                    _place(scratch, f"bin/{applet}").symlink_to(program.name)
        _pack(scratch, output)

    return cached(f"host-{program.name}", [*files, *files.values()], build)


def _copy_script(script: ShellScript) -> Path:
    def build(output: Path, scratch: Path) -> None:
        shutil.copyfile(script.source, _place(scratch, script.path)).chmod(0o755)
        _pack(scratch, output)

    return cached(f"script-{script.source.stem}", [script.path, script.source], build)


def _copy_drivers(drivers: Mapping[str, bytes]) -> Path:
    def build(output: Path, scratch: Path) -> None:
        for name, module in drivers.items():
            _place(scratch, f"lib/drivers/{name}.ko").write_bytes(module)
        _pack(scratch, output)

    digests = (hashlib.sha256(module).hexdigest() for module in drivers.values())
    return cached("drivers", [*drivers, *digests], build)


def _place(scratch: Path, path: str) -> Path:
    destination = scratch / "root" / path
    destination.parent.mkdir(parents=True, exist_ok=True)
    return destination


def _pack(scratch: Path, output: Path) -> None:
    # The modes are set here so that the user's umask does not reach the guest.
    script = 'chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 -O "$0"'
    run_build_step("pack the initramfs", "sh", "-c", script, output / ARCHIVE, cwd=scratch / "root")
