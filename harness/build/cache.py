# SPDX-License-Identifier: MIT
"""Build products, kept outside the checkout under a hash of all that went into them."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from keytrace.errors import KeytraceError

log = logging.getLogger(__name__)

SEAL = ".seal"

products_in_use: set[Path] = set()


def cache_root() -> Path:
    root = Path(os.environ.get("KEYTRACE_CACHE") or platformdirs.user_cache_path("keytrace"))
    root.mkdir(parents=True, exist_ok=True)
    return root.resolve()


def content_hash(inputs: Iterable[str | Path]) -> str:
    """A file counts by its content alone, so that moving a checkout rebuilds nothing."""
    total = hashlib.sha256()
    for item in inputs:
        if isinstance(item, Path):
            with item.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        else:
            total.update(hashlib.sha256(os.fsencode(item)).digest())
    return total.hexdigest()[:20]


def tree_inputs(root: Path) -> Iterator[str | Path]:
    """The name and content of each file under a folder."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - {".git"})
        for path in (Path(folder, name) for name in sorted(names)):
            yield str(path.relative_to(root))
            yield str(path.readlink()) if path.is_symlink() else path


def cached(name: str, inputs: Iterable[str | Path], build: Callable[[Path, Path], None]) -> Path:
    """Return the folder that `build(output, scratch)` fills, calling it only if need be.

    The folder gets its name only once it is complete and on disk, so an interrupted build leaves
    nothing that a later run could mistake for a product. One that was damaged is built again.
    """
    product = cache_root() / f"{name}-{content_hash(inputs)}"
    if not _is_intact(product):
        _clear_abandoned_builds()
        _build_unless_done(name, product, build)
    products_in_use.add(product)
    return product


def check_for_damage() -> None:
    """Read every byte of the products that this process has used. Call it when something failed."""
    ours = [each for each in products_in_use if each.parent == cache_root()]
    damaged = [each for each in ours if not _is_intact(each, trusting_times=False)]
    products_in_use.difference_update(damaged)
    for product in damaged:
        (product / SEAL).unlink(missing_ok=True)
    if damaged:
        raise KeytraceError(
            f"the cache is damaged, at {', '.join(map(str, damaged))}. "
            "Run again, and that will be rebuilt."
        )


@contextmanager
def blaming_damage() -> Iterator[None]:
    """A failure is reported as damage to the cache, if there is any."""
    try:
        yield
    except Exception:
        check_for_damage()
        raise


def _build_unless_done(name: str, product: Path, build: Callable[[Path, Path], None]) -> None:
    lock = FileLock(f"{product}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for another keytrace to finish building %s", name)
        held = lock.acquire()
    with held:
        if not _is_intact(product):
            shutil.rmtree(product, ignore_errors=True)
            products_in_use.discard(product)
            with blaming_damage():
                _build_into(product, build)


def _clear_abandoned_builds() -> None:
    for folder in cache_root().glob("*.partial-*"):
        product = str(folder).rpartition(".partial-")[0]
        with suppress(Timeout), FileLock(f"{product}.lock", blocking=False):
            shutil.rmtree(folder, ignore_errors=True)


def _seal(folder: Path) -> None:
    """List the time and digest of every file."""
    listing = {}
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            # Set back, since a write within the same tick of the clock would not change it.
            modified = path.stat().st_mtime_ns - 10**9
            os.utime(path, ns=(modified, modified))
            listing[str(path.relative_to(folder))] = path.stat().st_mtime_ns, content_hash([path])
    (folder / SEAL).write_text(json.dumps(listing))


def _is_intact(product: Path, trusting_times: bool = True) -> bool:
    """To keep start-up quick, a file is read only if its time has changed, as by a copy."""
    try:
        return all(
            (trusting_times and os.lstat(f"{product}/{name}").st_mtime_ns == modified)
            or content_hash([product / name]) == digest
            for name, (modified, digest) in json.loads((product / SEAL).read_bytes()).items()
        )
    except (OSError, ValueError, AttributeError):
        return False


def _build_into(product: Path, build: Callable[[Path, Path], None]) -> None:
    with tempfile.TemporaryDirectory(
        prefix=f"{product.name}.partial-", dir=product.parent, ignore_cleanup_errors=True
    ) as folder:
        output, scratch = Path(folder, "output"), Path(folder, "scratch")
        output.mkdir()
        scratch.mkdir()
        build(output, scratch)
        _seal(output)
        for path in output.iterdir():
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        output.rename(product)
