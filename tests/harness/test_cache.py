# SPDX-License-Identifier: MIT
"""The build cache: what rebuilds, and what an interruption or a rival can do to it."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cached
from keytrace.harness.build.initramfs import build_system
from keytrace.harness.build.kernel import build_kernel
from keytrace.targets.tresor.manifest import TARGET


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEYTRACE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def writing(text):
    return lambda output, scratch: (output / "product").write_text(text)


def test_interrupted_build_leaves_no_product(cache):
    def interrupted(output, scratch):
        (output / "product").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", ["input"], interrupted)
    assert [path for path in cache.iterdir() if path.is_dir()] == []
    assert (cached("thing", ["input"], writing("whole")) / "product").read_text() == "whole"


def test_remains_of_a_killed_build_are_cleared_away(cache):
    product = cached("thing", ["input"], writing("first"))
    product.rename(f"{product}.partial-killed")
    assert (cached("thing", ["input"], writing("second")) / "product").read_text() == "second"
    assert [path for path in cache.iterdir() if path.is_dir()] == [product]


@pytest.mark.parametrize("damage", ["wh0le", "", None])
def test_damaged_product_is_built_again(cache, damage):
    product = cached("thing", ["input"], writing("whole")) / "product"
    assert cached("thing", ["input"], writing("needless")) == product.parent
    assert product.read_text() == "whole"
    product.unlink() if damage is None else product.write_text(damage)
    cached("thing", ["input"], writing("mended"))
    assert product.read_text() == "mended"


def test_rivals_build_once(cache):
    together, builds = threading.Barrier(4), []

    def build(output, scratch):
        builds.append(output)
        threading.Event().wait(0.2)

    def rival(_):
        together.wait()
        return cached("thing", ["input"], build)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(rival, range(4)))) == len(builds) == 1


def test_editing_a_target_rebuilds_only_its_module(kernel, tmp_path):
    module, *others = TARGET.parts
    shared, own = module.folders
    copy = shutil.copytree(own, tmp_path / "tresor")
    parts = [replace(module, folders=(shared, copy)), *others]
    before = build_system(kernel, TARGET.parts)
    assert build_system(kernel, parts) == before, "moving the source changes nothing"

    with (copy / "main.c").open("a") as source:
        source.write('MODULE_VERSION("edited");\n')
    (rebuilt,) = set(build_system(kernel, parts).archives) - set(before.archives)
    assert b"version=edited" in rebuilt.read_bytes()

    (copy / "main.c").write_text("not C\n")
    with pytest.raises(KeytraceError, match=r"(?s)could not build the tresor module.*main\.c:1"):
        build_system(kernel, parts)


def test_source_of_another_series_is_refused(cache, tmp_path):
    tree = tmp_path / "source/linux"
    tree.mkdir(parents=True)
    (tree / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 1\n")
    shutil.make_archive(str(tmp_path / "linux"), "gztar", tree.parent, tree.name)
    for source in (tree, tmp_path / "linux.tar.gz"):
        with pytest.raises(
            KeytraceError, match=r"holds Linux 6\.1, and the patches need Linux 6\.12"
        ):
            build_kernel(source)


def test_remains_of_another_products_build_go_unless_it_is_under_way(cache):
    def build(output, scratch):
        cached("inner", ["input"], writing("inner"))
        (output / "product").write_text("outer")

    (cache / "other-1.partial-killed").mkdir(parents=True)
    assert (cached("outer", ["input"], build) / "product").read_text() == "outer"
    assert list(cache.glob("*.partial-*")) == []


@pytest.mark.parametrize("name", ["small", "large", "folder/inner"])
def test_failure_is_blamed_on_damage_anywhere_and_the_next_use_mends_it(cache, name):
    def build(output, scratch):
        (output / "folder").mkdir()
        for each, size in ("small", 9), ("large", 2**24 + 1), ("folder/inner", 9):
            (output / each).write_bytes(bytes(size))

    def failing(output, scratch):
        raise KeytraceError("the compiler's words")

    victim = cached("thing", ["input"], build) / name
    with pytest.raises(KeytraceError, match="the compiler's words"):
        cached("dependent", ["input"], failing)
    with victim.open("r+b") as file:
        file.write(b"x")
    with pytest.raises(KeytraceError, match=r"the cache is damaged, at \S*thing-"):
        cached("dependent", ["input"], failing)
    cached("thing", ["input"], build)
    assert not any(victim.read_bytes())
