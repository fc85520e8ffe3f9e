"""The dimensions of the gates in the user's names and units, and ranges along them in words."""

import calendar
import datetime
import math
from dataclasses import dataclass

import numpy as np

from onmoe.core.encoding import features
from onmoe.inputs.values import CALENDAR_PARTS
from onmoe.model import remembered
from onmoe.model.model import Model


@dataclass(frozen=True)
class Axis:
    """A dimension of the gates: the feature that it stands for, and the way back to its units.

    `kind` is "flag", "number", "whole", a part of a date, or "derived" for a history or a lag.
    `lowest` and `highest` are among the latest rows.
    """

    title: str
    kind: str
    center: float
    spread: float
    knee: float
    relevance: float
    lowest: float
    highest: float

    @property
    def numeric(self) -> bool:
        return self.kind != "flag"

    def value(self, height: float) -> float:
        """The feature's value; for a flag, the share of rows that have it."""
        if not self.numeric:
            return min(max(height / self.spread, 0.0), 1.0)
        size = min(abs(height), 1.9 * self.knee)
        z = size if size < self.knee else self.knee**2 / (2 * self.knee - size)
        return self.center + math.copysign(z, height) * self.spread

    def describe(self, mean: float, deviation: float) -> str:
        """One standard deviation to each side of a mean, as a person would say it."""
        if not self.numeric:
            share = round(float(self.value(mean)), 2)
            return (
                f"not {self.title}"
                if share == 0
                else self.title + (f" in {share:.0%} of rows" if share < 1 else "")
            )
        if self.kind == "derived":
            return f"{self.title} {'high' if mean > 0.5 else 'low' if mean < -0.5 else 'usual'}"
        low, high = (
            min(max(self.value(mean + side * deviation), self.lowest), self.highest)
            for side in (-1, 1)
        )
        # Enough digits to tell the two ends apart, also on a large offset, but none for a sliver.
        digits = 3 + int(math.log10(1 + abs(high) / max(high - low, self.spread / 4, 1e-300)))
        ends = dict.fromkeys(self._spell(end, digits) for end in (low, high))
        return f"{self.title} {' to '.join(ends)}"

    def _spell(self, value: float, digits: int) -> str:
        if self.kind == "weekday":
            return calendar.day_name[(round(value) - 1) % 7]
        if self.kind == "season":
            day = datetime.date(2000, 12, 31) + datetime.timedelta(round(value))
            return f"{day.day} {day:%b}"
        if self.kind == "hour":
            return "{:02}:{:02}".format(*divmod(round(value * 4) * 15, 60))
        rounded = float(f"{value:.{digits}g}")
        return (
            f"{round(rounded):,}"
            if self.kind == "whole" or (1000 <= abs(rounded) < 1e15 and rounded % 1 == 0)
            else f"{rounded:.{digits}g}"
        )


def axes(model: Model) -> list[Axis]:
    """The caller holds the locks."""
    state, found = model.state, []
    slots = state["view_slots"][: state.count("features", "dims")].tolist()
    settings = state["inputs"]
    if not slots:
        return []
    past = remembered.recall(
        state, np.r_[remembered.latest(state, 512), remembered.sampled(state)[::16]]
    )
    for dim, slot in enumerate(slots):
        feature, values = state["tracked"][slot], past.rows.cells["value"][past.slots == slot]
        name, kind = model.reader.columns.get(int(feature["column"]), (f"dimension {dim}", ""))
        title = (
            f"{name} ({kind})"
            if kind in CALENDAR_PARTS
            else model.names.titles.get(int(feature["key"]), str(name))
        )
        if feature["origin"] == features.DERIVED:
            title, kind = f"history of {name}" if feature["numeric"] else f"one {name}", "derived"
        elif kind not in CALENDAR_PARTS:
            kind = "whole" if len(values) and (values % 1 == 0).all() else "number"
        units, is_numeric = feature["scale"], bool(feature["numeric"])
        spread = 1 / (units["inverse"] or math.inf) if is_numeric else settings["flag_height"]
        bounds = (values.min(), values.max()) if len(values) and is_numeric else (-1e300, 1e300)
        numbers = map(
            float, (units["center"], spread, settings["knee"], state["metric"][dim], *bounds)
        )
        found.append(Axis(title, kind if is_numeric else "flag", *numbers))
    return found
