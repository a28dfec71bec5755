# SPDX-License-Identifier: MIT
"""Makes a target of a scenario that has steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.scenarios.run.script import Script, ScriptTrial
from keytrace.scenarios.spec.declared_secrets import make_secret
from keytrace.scenarios.spec.schema import OWN_STATE, Expected, Scenario
from keytrace.scenarios.spec.steps import Look
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk.target import Expectation, Target, Trial

ON_DISK = ("swap", "hibernation")


@dataclass(frozen=True, kw_only=True)
class ScriptedTarget(Target):
    with_key: Callable[[Secret | None], Trial]
    at_steps: Mapping[tuple[str, str], Expectation] = field(default_factory=dict)
    """By checkpoint and medium."""
    in_state: Expected = field(default_factory=Expected)

    def trial_with(self, key: Secret | None, state: str) -> Trial:
        return self.with_key(key)

    def expects(self, state: str, checkpoint: str, medium: str) -> Expectation:
        if medium == "stores":
            never_in_ram = {*self.at_steps.values(), self.in_state.ram} == {"clean"}
            return "clean" if never_in_ram else "either"
        in_state = self.in_state.disk if medium in ON_DISK else self.in_state.ram
        return self.at_steps.get((checkpoint, medium), in_state)


def scripted_target(name: str, scenario: Scenario, folder: Path, state: str) -> Target:
    """Paths count from `folder`."""
    for number, disk in enumerate(scenario.disks, 1):
        if disk.image and not ((image := folder / disk.image).is_file() and image.stat().st_size):
            raise KeytraceError(f"disks[{number}].image: {image} is missing or empty.")
    workspace = Workspace.gather(folder, scenario.programs, scenario.files, scenario.environment)
    script = Script(
        workspace, scenario.steps, scenario.disks, scenario.swap, scenario.work, state != OWN_STATE
    )

    def trial(key: Secret | None) -> ScriptTrial:
        """The user's key replaces the first secret."""
        secrets = [
            make_secret(secret, source, folder, None if index else key)
            for index, (secret, source) in enumerate(scenario.secrets.items())
        ]
        from_files = [secret for secret, source in scenario.secrets.items() if source.file]
        return ScriptTrial(script, secrets, from_files)

    # A key file that cannot be used is then reported with the scenario's name.
    trial(None)
    return ScriptedTarget(
        name,
        scenario.description,
        workspace.parts,
        lambda _: trial(None),
        with_key=trial,
        drivers=scenario.modules,
        memory_mib=max(scenario.memory_mib, workspace.memory_mib),
        at_steps={
            (s.checkpoint, s.medium): s.expect for s in scenario.steps if isinstance(s, Look)
        },
        in_state=scenario.expect.get(state, Expected()),
    )
