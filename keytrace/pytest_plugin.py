# SPDX-License-Identifier: MIT
"""Makes a test of each cell of a scenario, and offers guests to a user's own tests.

pytest loads this in every run, so the rest of keytrace is imported only when it is used.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from keytrace.errors import KeytraceError

if TYPE_CHECKING:
    from keytrace.live_guest import LiveGuest
    from keytrace.scenarios.run.cell import Cell
    from keytrace.targets.sdk.target import Blueprint

SUFFIX = ".keytrace.toml"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("keytrace").addoption
    add("--keytrace", action="append", default=[], metavar="SCENARIO", help="add its cells")
    add("--keytrace-kernel", type=Path, metavar="PATH", help="boot this kernel")
    add("--keytrace-watch", action="store_true", help="also check every store of each cell")
    add("--keytrace-out", type=Path, metavar="DIR", help="keep each cell's results.json")
    add("--keytrace-timeout", type=float, default=120, help="seconds for one step")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "keytrace: a cell of a keytrace scenario")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.endswith(SUFFIX):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """First, so that -k and -m see these too."""
    for name in dict.fromkeys(session.config.getoption("keytrace")):
        # The same on every machine, wherever keytrace is installed, as xdist requires.
        named = NamedScenario.from_parent(session, name=name, nodeid=name)
        items.extend(session.genitems(named))


class ScenarioFile(pytest.File):
    def collect(self) -> list["CellItem"]:
        return _items(self, str(self.path))


class NamedScenario(pytest.Collector):
    def collect(self) -> list["CellItem"]:
        return _items(self, self.name)


def _items(parent: pytest.Collector, scenario: str) -> list["CellItem"]:
    from keytrace.scenarios.run.selection import select_cells

    try:
        cells = select_cells([scenario], watch=parent.config.getoption("keytrace_watch"))
    except KeytraceError as error:
        raise parent.CollectError(str(error)) from None
    return [CellItem.from_parent(parent, name=str(cell), cell=cell) for cell in cells]


class CellItem(pytest.Item):
    def __init__(self, *, cell: "Cell[Blueprint]", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell = cell
        self.add_marker("keytrace")

    def runtest(self) -> None:
        from keytrace.reports.program import surprises
        from keytrace.scenarios.run.batch import prepare
        from keytrace.scenarios.run.building import Settings

        option = self.config.getoption
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(option("keytrace_out") or scratch, self.cell.scenario, self.name)
            settings = Settings(option("keytrace_kernel"), timeout=option("keytrace_timeout"))
            (result,) = prepare([self.cell], settings, out).run().cells
        self.user_properties.append(("verdict", result.verdict))
        if not result.applicable:
            pytest.skip(f"{result.target} has no state {result.state}")
        if not result.as_expected:
            pytest.fail("\n".join(surprises(result)), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, KeytraceError):
            return f"could not run: {excinfo.value}"
        # The long style shows arguments, which can be keys.
        return super().repr_failure(excinfo, "short")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


@pytest.fixture
def keytrace_guest(pytestconfig: pytest.Config) -> Iterator[Callable[..., "LiveGuest"]]:
    """Call it as `keytrace.boot_guest`. The guest lasts until the end of the test."""
    from keytrace.live_guest import boot_guest

    option = pytestconfig.getoption
    defaults = {"kernel": option("keytrace_kernel"), "timeout": option("keytrace_timeout")}
    with ExitStack() as stack:
        yield lambda *programs, **named: stack.enter_context(
            boot_guest(*programs, **defaults | named)
        )
