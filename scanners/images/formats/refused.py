# SPDX-License-Identifier: MIT
"""Containers that are recognised but not opened. Scanning their bytes could miss a key.

file(1)'s rules name most of them. Those listed here it lacks.
"""

from typing import NoReturn

from keytrace.errors import KeytraceError
from keytrace.scanners.images.format import Wrapper, starts_with
from keytrace.scanners.images.source import Source
from keytrace.scanners.signatures import HEAD_SIZE, Kind, identify_container

_QEMU_IMG = "Convert it with `qemu-img convert -O raw`"
# An encrypted volume is scanned as it is: the question is whether its key lies on the disk.
_KINDS: dict[Kind, tuple[str, str]] = {
    "compressed": ("a compressed file", "Decompress it into a file or a pipe"),
    "encrypted": ("an encrypted file", "Decrypt it"),
    "archive": ("an archive", "Unpack the image from it"),
    "disk image": ("a disk image", "Convert it to a raw one, as with `qemu-img convert -O raw`"),
}


def _refusal(source: Source, what: str, next_step: str) -> KeytraceError:
    return KeytraceError(
        f"{source.problems.image_name} is {what}, which keytrace cannot open. "
        f"{next_step}, or scan its bytes as they are with --raw."
    )


def _refuse(what: str, next_step: str, *signatures: bytes) -> Wrapper:
    def unwrap(source: Source) -> NoReturn:
        raise _refusal(source, what, next_step)

    return Wrapper(what, starts_with(*signatures), unwrap)


def _is_container(head: bytes) -> bool:
    found = identify_container(head)
    return found is not None and found.kind in _KINDS


def _refuse_container(source: Source) -> NoReturn:
    found = identify_container(bytes(source.peek(HEAD_SIZE)))
    assert found
    what, next_step = _KINDS[found.kind]
    raise _refusal(source, f"{what} ({found.name})", next_step)


FORMATS = (
    # Of the last resorts this is the first, so a swap area or a disk in an archive is refused.
    Wrapper("a container", _is_container, _refuse_container, last_resort=True),
    _refuse(
        "a Git LFS pointer",
        "Fetch the image with `git lfs pull`",
        *(b"version https://git-lfs.github.com/spec/", b"version https://hawser.github.com/spec/"),
    ),
    _refuse("a git-annex pointer", "Fetch the image with `git annex get`", b"/annex/objects/"),
    _refuse("a VMDK disk image", _QEMU_IMG, b"# Disk DescriptorFile"),
    _refuse("a SESparse VMDK disk image", _QEMU_IMG, b"\xbe\xba\xfe\xca\0\0\0\0"),
    _refuse("a Proxmox VMA backup", "Unpack it with `vma extract`", b"VMA\0"),
    _refuse(
        "an EWF (E01) image",
        "Convert it with ewfexport",
        *(b"EVF\t\r\n\xff\0", b"EVF2\r\n\x81", b"LVF\t\r\n\xff\0", b"LEF2\r\n\x81"),
    ),
    _refuse("an AFF image", "Convert it with affconvert", b"AFF10\r\n\0"),
    _refuse(
        "a Windows hibernation file",
        "Decompress it to a raw image",
        *(b"hibr", b"HIBR", b"wake", b"WAKE", b"RSTR"),
    ),
    _refuse("a Windows minidump", "Dump all of the machine's RAM", b"MDMP\x93\xa7"),
    _refuse("a Hyper-V saved state (VMRS)", "Convert it to a raw image", b"\x14\x20\x28\x01"),
    _refuse(
        "a VirtualBox saved state",
        "Dump the guest with `VBoxManage debugvm VM dumpvmcore`",
        b"\x7fVirtualBox SavedState",
    ),
    _refuse(
        "a libvirt saved state",
        "Dump the guest with `virsh dump --memory-only`",
        *(b"LibvirtQemud", b"libvirt-xml\n \0 \r"),
    ),
    _refuse(
        "a Xen saved state",
        "Dump the guest with `xl dump-core`",
        *(b"Xen saved domain", b"LinuxGuestRecord"),
    ),
)
