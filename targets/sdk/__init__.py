# SPDX-License-Identifier: MIT
"""What a target's manifest imports. It is public, as are the modules `volumes` and `key_entry`."""

from keytrace.errors import GuestError, KeytraceError
from keytrace.model.secret import Secret
from keytrace.targets.sdk.machine import Machine
from keytrace.targets.sdk.parts import CHANNEL_HEADERS, Firmware, HostProgram, Module, Program
from keytrace.targets.sdk.platforms import PC, Platform, Region
from keytrace.targets.sdk.target import Fault, Target
from keytrace.targets.sdk.trial import AtomicSection, KeyCode, Trial
