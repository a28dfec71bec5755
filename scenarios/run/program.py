# SPDX-License-Identifier: MIT
"""The scenario behind `keytrace check`: one program, one secret and one checkpoint."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from keytrace.errors import KeytraceError
from keytrace.harness.build.user_files import absolute, files_under, find_program, is_guests_own
from keytrace.scenarios.scripted_target import scripted_target
from keytrace.scenarios.spec.diagnosis import faults
from keytrace.scenarios.spec.scenario import Cell
from keytrace.scenarios.spec.schema import OWN_STATE, Scenario
from keytrace.scenarios.spec.steps import Look, Run, SecretSource


def program_cell(
    command: Sequence[str],
    key_file: Path | None,
    files: Sequence[str],
    environment: Mapping[str, str],
    memory_mib: int,
    watch: bool,
) -> Cell:
    folder = Path.cwd()
    program = find_program(command[0], folder)
    files = [*files, *_files_among(command[1:], folder)]
    if key_file and key_file.exists() and any(map(key_file.samefile, files_under(files, folder))):
        raise KeytraceError(
            f"{key_file} would be copied into the guest's RAM, and be found there. "
            "Have the program read /dev/stdin in its place."
        )
    try:
        scenario = Scenario(
            programs=[str(program)],
            files=files,
            environment=dict(environment),
            memory_mib=memory_mib,
            secrets={"secret": SecretSource(file=str(key_file) if key_file else None)},
            steps=[
                Run(run=[str(program), *command[1:]], stdin="secret"),
                Look(checkpoint="end", expect="clean"),
            ],
        )
    except ValidationError as invalid:
        raise KeytraceError(" ".join(faults(invalid))) from None
    name = re.sub(r"[^\w.+-]", "_", program.name)
    return Cell("check", scripted_target(name, scenario, folder, OWN_STATE), OWN_STATE, watch)


def _files_among(arguments: Sequence[str], folder: Path) -> list[str]:
    """Those that name a file, alone or as --option=FILE."""
    names = (name for word in arguments for name in (word, word.partition("=")[2]))
    # Unlike Path's, this test accepts an argument that is too long to be a name.
    existing = filter(os.path.isfile, names)
    return [name for name in existing if not is_guests_own(absolute(name, folder))]
