# SPDX-License-Identifier: MIT
"""A picture of a capture: what each page holds, and how far the pattern in it has decayed."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from keytrace.scanners.decay.measure import Measurement
from keytrace.scanners.decay.pages import PAGE_BITS, Content
from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.decay.regions import UNKNOWN, ground_states
from keytrace.scanners.engine.arrays import Array

_MAX_SIDE = 256
# In the order of the ground states from UNKNOWN on, and then of the other contents.
_CLASSES = {
    "pattern, few or no flips": "#009e73",
    "pattern, decays to 0": "#0072b2",
    "pattern, decays to 1": "#e69f00",
    "pattern, flips both ways": "#cc79a7",
    "blank": "#e8e8e8",
    "noise": "#909090",
    "other data": "#202020",
}
_PATTERN_CLASSES = 4


def draw_map(measurement: Measurement) -> Figure:
    """Pages run left to right and top to bottom, without the holes between ranges."""
    pages = measurement.records
    per_cell = _power_of_two(len(pages) / _MAX_SIDE**2)
    cells = np.arange(len(pages)) // per_cell
    columns = min(_power_of_two(np.sqrt(cells[-1] + 1)), _MAX_SIDE)
    classes = np.where(
        pages["content"] == Content.PATTERN,
        ground_states(pages["fallen"], pages["risen"]) - UNKNOWN,
        pages["content"] + _PATTERN_CLASSES - 1,
    )
    votes = np.array([np.bincount(cells, classes == index) for index in range(len(_CLASSES))])

    figure = Figure(figsize=(11, 5.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    colours = ListedColormap(list(_CLASSES.values()))
    _show(left, votes.argmax(axis=0), columns, colours, len(_CLASSES) - 1)
    left.set_title("Content and ground state")
    shown = [item for item, count in zip(_CLASSES.items(), votes.sum(axis=1), strict=True) if count]
    handles = [Patch(facecolor=colour, edgecolor="grey", label=name) for name, colour in shown]
    figure.legend(handles=handles, loc="outside lower left", ncols=4, frameon=False)

    decay = _decay_by_cell(pages, cells)
    shades = colormaps["viridis"].with_extremes(bad="white")
    _show(right, decay, columns, shades, np.nan_to_num(decay).max() or 1)
    right.set_title("Decay of the pattern")
    figure.colorbar(right.images[0], ax=right, label="charged bits lost (%)")

    row_frames = pages["frame"][:: columns * per_cell]
    rows = np.arange(0, len(row_frames), _power_of_two(len(row_frames) / 10))
    left.set_yticks(rows, [f"{frame * PAGE:#x}" for frame in row_frames[rows].tolist()])
    left.set_ylabel("address")
    for axes in (left, right):
        axes.set_xlabel(f"cells of {per_cell * PAGE >> 10:,} KiB")
    figure.suptitle(f"{measurement.verdict}: memory {measurement.memory}")
    return figure


def _power_of_two(least: float) -> int:
    return 1 << (int(np.ceil(least)) - 1).bit_length()


def _decay_by_cell(pages: Array, cells: Array) -> Array:
    is_pattern = pages["content"] == Content.PATTERN
    charged = np.where(pages["risen"] > pages["fallen"], PAGE_BITS - pages["ones"], pages["ones"])
    lost = np.bincount(cells, np.maximum(pages["fallen"], pages["risen"]))
    total = np.bincount(cells, charged * is_pattern)
    return np.asarray(100 * lost / np.where(total, total, np.nan))


def _show(axes: Axes, values: Array, columns: int, colours: Colormap, top: float) -> None:
    padded = np.append(values, np.full(-len(values) % columns, np.nan)).reshape(-1, columns)
    axes.imshow(padded, colours, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
