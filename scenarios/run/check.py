# SPDX-License-Identifier: MIT
"""The scenario behind `keytrace check`: one program, one secret and one checkpoint."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from keytrace.errors import KeytraceError
from keytrace.harness.build.user_files import absolute, files_under, find_program, is_guests_own
from keytrace.model.results import Experiment
from keytrace.scenarios.redaction import redact_command
from keytrace.scenarios.run.script import Script, ScriptCell
from keytrace.scenarios.spec.diagnosis import faults
from keytrace.scenarios.spec.schema import OWN_STATE, Scenario
from keytrace.scenarios.spec.steps import CheckpointStep, CommandStep, SecretSource


def program_cell(
    command: Sequence[str],
    key_file: Path | None,
    files: Sequence[str],
    environment: Mapping[str, str],
    memory_mib: int,
    watch: bool,
    command_line: str,
) -> ScriptCell:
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
                CommandStep(run=[str(program), *command[1:]], stdin="secret"),
                CheckpointStep(checkpoint="end", expect="clean"),
            ],
        )
    except ValidationError as invalid:
        raise KeytraceError(" ".join(faults(invalid))) from None
    name = re.sub(r"[^\w.+-]", "_", program.name)
    cell = ScriptCell("check", Script.of(name, scenario, folder), OWN_STATE, watch)
    asked = Experiment(source=redact_command(command_line, cell.trial().secrets))
    return replace(cell, experiment=asked)


def _files_among(arguments: Sequence[str], folder: Path) -> list[str]:
    """Those that name a file, alone or as --option=FILE."""
    names = (name for word in arguments for name in (word, word.partition("=")[2]))
    # Unlike Path's, this test accepts an argument that is too long to be a name.
    existing = filter(os.path.isfile, names)
    return [name for name in existing if not is_guests_own(absolute(name, folder))]
