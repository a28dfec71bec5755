# SPDX-License-Identifier: MIT
"""Time `keytrace report` on 1,000 cells: the published ones, repeated under other names."""

import json
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import BIN, time_command
from keytrace.reports.formats import FORMATS

CELLS = 1000


def main() -> None:
    reference = Path(__file__).parents[1] / "reports/reference"
    files = [json.loads(path.read_text()) for path in sorted(reference.glob("*/results.json"))]
    real = enumerate(cycle(cell for results in files for cell in results["cells"]))
    cells = [cell | {"target": f"{cell['target']}-{n}"} for n, cell in islice(real, CELLS)]
    print("| Format | CPU seconds | MB |\n|---|--:|--:|")
    with TemporaryDirectory() as folder:
        results = files[0] | {"cells": cells, "planned": []}
        Path(folder, "results.json").write_text(json.dumps(results))
        for format in FORMATS:
            run = time_command([BIN / "keytrace", "report", folder, "--format", format])
            print(f"| {format} | {run.cpu_seconds:.1f} | {len(run.output.encode()) / 1e6:.1f} |")


if __name__ == "__main__":
    main()
