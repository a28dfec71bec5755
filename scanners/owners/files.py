# SPDX-License-Identifier: MIT
"""Pages that hold the contents of a file, a block device or a pipe."""

import stat
from collections.abc import Iterator
from contextlib import suppress

from drgn import FaultError, Object, cast, container_of
from drgn.helpers.linux.fs import d_path, for_each_file
from drgn.helpers.linux.mm import compound_head, page_index, page_to_phys, phys_to_page
from drgn.helpers.linux.xarray import xa_load

from keytrace.scanners.images.physical import PAGE_SIZE
from keytrace.scanners.owners.kernel import Kernel, Owners
from keytrace.scanners.owners.regions import within

_MAPPING_FLAGS = 3
_MINOR_BITS = 20


def cached_files(kernel: Kernel, addresses: list[int]) -> Owners:
    for address in addresses:
        with suppress(FaultError):
            head = compound_head(phys_to_page(kernel.program, address))
            if _is_in_page_cache(head):
                offset = int(page_index(head)) * PAGE_SIZE + address - int(page_to_phys(head))
                yield address, f"{_file(kernel, head.mapping.host)} at offset {offset:#x}"


def _is_in_page_cache(head: Object) -> bool:
    """Other uses of a page put other things in `mapping`, so the file must point back."""
    if not head.mapping or int(head.mapping) & _MAPPING_FLAGS:
        return False
    entry = xa_load(head.mapping.i_pages.address_of_(), page_index(head))
    return int(entry) == int(head)


def _file(kernel: Kernel, inode: Object) -> str:
    if stat.S_ISBLK(int(inode.i_mode)):
        major, minor = divmod(int(inode.i_rdev), 1 << _MINOR_BITS)
        return f"cached block device {major}:{minor}"
    if not inode.i_dentry.first:
        return f"cached file with inode {int(inode.i_ino)} on {kernel.name(inode.i_sb.s_id)}"
    has_union = kernel.program.type("struct dentry").has_member("d_u")
    alias = "d_u.d_alias" if has_union else "d_alias"
    dentry = container_of(inode.i_dentry.first, "struct dentry", alias)
    # A memfd, or shared anonymous memory, has a name and no folder.
    path = dentry.d_name.name.string_() if dentry.d_parent == dentry else d_path(dentry)
    return f"cached file {kernel.names.show(path)}{'' if inode.i_nlink else ' (deleted)'}"


def pipe_buffers(kernel: Kernel, addresses: list[int]) -> Owners:
    if "pipefifo_fops" not in kernel.program:
        return
    pipe_operations = kernel.program["pipefifo_fops"].address_of_()
    for task in kernel.tasks:
        with suppress(FaultError):
            for _, file in for_each_file(task) if task.pid == task.tgid else ():
                if file and file.f_op == pipe_operations:
                    for page in _pages_of(cast("struct pipe_inode_info *", file.private_data)):
                        for address in within(addresses, int(page_to_phys(page)), PAGE_SIZE):
                            yield address, f"pipe buffer of process {kernel.task_name(task)}"


def _pages_of(pipe: Object) -> Iterator[Object]:
    """A pipe keeps a page that has been read, unwiped, for the next write."""
    for index in range(int(pipe.ring_size)):
        if pipe.bufs[index].ops:
            yield pipe.bufs[index].page
    spare = pipe.tmp_page
    yield from filter(None, spare if hasattr(spare.type_, "length") else [spare])
