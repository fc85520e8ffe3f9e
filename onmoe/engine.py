"""What the classifier and the regressor share: parameters, the row path and the batch path."""

import contextlib
import numbers
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from river import base

from onmoe import batches, explain, locks, modelfile, targets, values
from onmoe.kernels import layout
from onmoe.kernels.handle import Table
from onmoe.kernels.lanes import padded
from onmoe.kernels.step import CRAMPED, DONE, LEARN, PREDICT, REPLAY, UNREAD
from onmoe.row import RowBuffer
from onmoe.state import State, compiled_run

if TYPE_CHECKING:
    import graphviz

LIMITS = {
    "experts": (0, 1024),
    "hidden": (0, 1024),
    "concepts": (1, 64),
    "memory": (0, 1 << 16),
    "delay": (0, 1_000_000),
}
_TURN = 0.02  # seconds for which a batch keeps the lock


class Engine(base.Estimator):
    _classify: ClassVar[bool]

    def __init__(
        self, experts: int, hidden: int, concepts: int, memory: int, delay: int, seed: int | None
    ) -> None:
        self.experts, self.hidden, self.concepts = experts, hidden, concepts
        self.memory, self.delay, self.seed = memory, delay, seed
        for name, (lowest, highest) in LIMITS.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or isinstance(value, bool):
                raise TypeError(f"{name} must be a whole number, not {value!r}")
            if not lowest <= int(value) <= highest:
                raise ValueError(f"{name} must be from {lowest} to {highest:,}, not {value}")
        if not (seed is None or isinstance(seed, numbers.Integral)):
            raise TypeError(f"seed must be a whole number or None, not {seed!r}")
        if experts and not memory:
            raise ValueError("Routed experts need memory; with memory=0, set experts=0 too")
        self.notes: dict[str, Any] = {}
        self._classes = targets.Classes()
        self._titles: dict[int, str] = {}
        self._state = State.blank(
            seed=secrets.randbits(64) if seed is None else int(seed) % 2**64, **self._settings()
        )
        self._connect()

    def _settings(self) -> dict[str, Any]:
        """The parameters as the kernels hold them."""
        memory = self.memory and max(2 * layout.GROUP, 1 << (int(self.memory) - 1).bit_length())
        return {
            "classify": self._classify,
            "hidden": padded(self.hidden),
            "expert_budget": self.experts,
            "concept_budget": self.concepts if memory else 0,
            "memory": memory,
            "delay": self.delay,
            "horizon": self.delay,
        }

    def __setattr__(self, name: str, value: Any) -> None:
        # The arrays were built for these parameters, and a file with others would not load.
        if "_state" in vars(self) and name in self._get_params() and name != "seed":
            raise AttributeError(f"{name} is fixed; clone({{{name!r}: ...}}) makes a new model")
        super().__setattr__(name, value)

    @classmethod
    def fast(cls, **parameters: Any) -> Self:
        """The cheapest useful configuration: one small net, pooled with the latest targets."""
        cheapest: dict[str, Any] = {"experts": 0, "hidden": 16, "concepts": 1, "memory": 0}
        return cls(**cheapest | parameters)

    def _connect(self) -> None:
        self._lock = locks.new_lock()
        self._row = RowBuffer()
        self._row.reserve_classes(len(self._classes.labels))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            attributes = {k: v for k, v in vars(self).items() if k not in ("_lock", "_row")}
            return attributes | {
                "_state": self._state.copy(),
                "_classes": targets.Classes(self._classes.labels),
                "_titles": dict(self._titles),
            }

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._connect()

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params)
        if include_attributes:
            if clone._settings() != self._settings():
                raise ValueError("What a model has learned cannot be kept under other parameters")
            clone.__setstate__(
                self.__getstate__() | clone._get_params() | {"notes": dict(self.notes)}
            )
        return clone

    @property
    def n_rows(self) -> int:
        """Rows taken in: those learned, and those whose label `replay` still holds back."""
        return self._state.count("stored")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model, and its `notes`, to one file; `onmoe.load` reads it."""
        held = self.__getstate__()
        contents = modelfile.Contents(
            self._get_params(), held["_classes"].labels, held["_titles"], self.notes, held["_state"]
        )
        modelfile.write(path, contents)

    def _step(self, x: Any, mode: int, target: float, weight: float) -> None:
        """Run one dict. The caller holds the lock."""
        state = self._state
        twin = state.twin or state
        result = compiled_run()(
            state.address, twin.address, self._row.address, mode, x, target, weight
        )
        if result == DONE:
            return
        row = self._row
        if result == UNREAD:
            row.put(x, target, weight)
            result = state.call(row.table, mode)
        if result == CRAMPED:
            resume = int(row.table.arrays["span"][0])
            with self._undoing(mode, already=resume):
                state.run(row.table, mode, resume, 1)
        if result != DONE:
            self._name(values.row_parts(x))

    @contextlib.contextmanager
    def _undoing(self, mode: int, already: int = 0) -> Iterator[None]:
        """If making room fails or is interrupted, forget the row that wanted it."""
        state = self._state
        before = self.n_rows - already
        try:
            yield
        except BaseException:
            held = self.delay if mode == REPLAY else 0
            if self.n_rows > max(before, state.count("learned") + held):
                state.withdraw()
            raise

    def _name(self, parts: Iterable[values.Part]) -> None:
        """Keep the user's names for the dimensions of the gates."""
        keys = self._state["view_keys"][: self._state.count("dims")].tolist()
        unnamed = set(keys) - self._titles.keys()
        for part in parts if unnamed else ():
            if part.number == part.number and part.feature in unnamed:
                self._titles[part.feature] = part.title
                unnamed.remove(part.feature)
                if not unnamed:
                    break

    def _targets(self, y: Any, weights: np.ndarray) -> Callable[[slice], np.ndarray]:
        """Check a batch's targets; return what gives some of them as the kernels take them."""
        raise NotImplementedError

    def _many(
        self, X: Any, mode: int, y: Any = None, w: Any = None, probabilities: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Check a whole batch, then run it in short turns; return results and probabilities."""
        rows = batches.read(X)
        if mode != PREDICT:
            weights = targets.weights_of(w, len(rows))
            encode = self._targets(y, weights)
        results = np.zeros(len(rows) if mode & PREDICT else 0, layout.RESULT)
        pieces: list[tuple[slice, np.ndarray]] = []
        done, pace, named = 0, 256, -1
        while done < len(rows):
            turn, arrays = rows.chunk(done, pace)
            began = time.perf_counter()
            with self._lock, self._undoing(mode):
                try:
                    if mode != PREDICT:
                        arrays |= {"targets": encode(turn), "weights": weights[turn]}
                    if probabilities:
                        shape = turn.stop - done, len(self._classes.labels)
                        arrays["probabilities"] = np.zeros(shape)
                        pieces.append((turn, arrays["probabilities"]))
                    batch = Table(layout.BATCH, results=results[turn], **arrays)
                    self._state.run(batch, mode, 0, turn.stop - done)
                finally:
                    self._settle_classes()
                if mode & LEARN and named < (named := self._state.count("dims")):
                    self._name(rows.parts())
            rate = (turn.stop - done) / (time.perf_counter() - began + 1e-9)
            done, pace = turn.stop, max(1, min(int(rate * _TURN), 8 * pace))
            if threading.active_count() > 1 and pace < len(rows) - done and rate * _TURN < 8 * pace:
                time.sleep(1e-5)  # locks are not fair: let a waiting thread wake
        return results, _joined(
            pieces, len(rows) if probabilities else 0, len(self._classes.labels)
        )

    def _settle_classes(self) -> None:
        self._classes.keep(self._state.count("labels"))
        self._row.reserve_classes(len(self._classes.labels))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a frame, a matrix or a list of dicts, as a loop of `learn_one` would."""
        self._many(X, LEARN, y, w)

    def trace(self, X: Any, y: Any = None, w: Any = None) -> np.ndarray:
        """For reports: `replay`, or `predict_many` without `y`, as a structured array.

        Its fields are `prediction` (a classifier's place in `classes`, or -1), `margin` (half a
        regressor's interval, or the probability of a classifier's prediction), and the `expert`
        and `concept` in charge.
        """
        return self._many(X, PREDICT if y is None else REPLAY, y, w)[0]

    def debug_one(self, x: dict) -> str:
        """Why the model says what it does: the route, the opinions and the telling features."""
        with self._lock:
            return explain.prediction(self, x)

    def summary(self) -> explain.Summary:
        """Each expert's region, use, age and recent loss, the concepts, and the latest events."""
        with self._lock:
            return explain.summary(self)

    def draw(self) -> "graphviz.Digraph":
        """The hierarchy of experts as a Graphviz graph."""
        return explain.drawing(self.summary())


def _joined(pieces: list[tuple[slice, np.ndarray]], rows: int, classes: int) -> np.ndarray:
    joined = np.zeros((rows, max([classes, *(piece.shape[1] for _, piece in pieces)])))
    for turn, piece in pieces:
        joined[turn, : piece.shape[1]] = piece
    return joined
