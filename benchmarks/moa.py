"""MOA's learners, run by a worker in CapyMOA's own Python environment."""

from __future__ import annotations

import atexit
import json
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from benchmarks.data import REGRESSION, Stream
from benchmarks.runner import PLAIN, Runner, Trial, Unavailable

CAPYMOA = "0.15.1"
WARM_UP_SECONDS, WARM_UP_ROWS = 8, 2000


@dataclass
class Moa(Runner):
    learner: str  # A class in capymoa.classifier or capymoa.regressor
    tasks: tuple[str, ...]
    _is_warm: bool = False

    python: ClassVar[Path | None] = None

    def recipe(self, stream: Stream) -> str:
        return f"CapyMOA {CAPYMOA} {self.learner}"

    def prepare(self, stream: Stream) -> Stream:
        return stream.with_label_codes()

    def run(self, stream: Stream, trial: Trial = PLAIN) -> tuple[Any, float]:
        if trial != PLAIN:
            raise Unavailable("MOA is only run test-then-train, with its own seeds")
        reply = self._ask("predict", stream)
        return reply["predictions"], reply["seconds"]

    def microseconds(self, stream: Stream) -> float:
        # Java needs some seconds of work before it has compiled a learner's code.
        deadline = perf_counter() + WARM_UP_SECONDS
        while not self._is_warm and perf_counter() < deadline:
            self.seconds(self.prepare(stream[:WARM_UP_ROWS]))
        self._is_warm = True
        return super().microseconds(stream)

    def seconds(self, stream: Stream) -> float:
        return self._ask("time", stream)["seconds"]

    def _ask(self, job: str, stream: Stream) -> dict[str, Any]:
        if self.python is None:
            raise Unavailable(
                f"MOA needs Java, and --moa-python from an environment with capymoa=={CAPYMOA}"
            )
        worker = _worker(self.python)
        assert worker.stdin and worker.stdout
        with tempfile.TemporaryDirectory() as folder:
            rows = Path(folder, "rows.arff")
            rows.write_text(_arff(stream))
            print(json.dumps([job, self.learner, str(rows)]), file=worker.stdin, flush=True)
            # MOA prints remarks of its own between the replies.
            line = next((line for line in worker.stdout if line.startswith('{"')), None)
        if line is None:
            raise RuntimeError(f"{self.python} did not run MOA: it needs capymoa=={CAPYMOA}")
        reply = json.loads(line)
        if "error" in reply:
            raise Unavailable(f"{self.learner} failed on {stream.name}: {reply['error']}")
        return reply


@cache
def _worker(python: Path) -> subprocess.Popen[str]:
    """One worker serves all runs, so that Java's compiler stays warm."""
    command = [str(python), "-P", str(Path(__file__).with_name("moa_worker.py")), CAPYMOA]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(worker.communicate)
    return worker


def _arff(stream: Stream) -> str:
    header, frame = ["@relation stream"], pd.DataFrame(stream.X).copy().assign(target=stream.y)
    for i, (name, column) in enumerate(frame.items()):
        is_label = name == "target" and stream.task != REGRESSION
        if is_label or not pd.api.types.is_numeric_dtype(column):
            codes, values = pd.factorize(column)
            frame[name] = np.where(codes < 0, "?", codes.astype(str))
            header.append(f"@attribute a{i} {{{','.join(map(str, range(len(values))))}}}")
        else:
            frame[name] = column.astype(float)
            header.append(f"@attribute a{i} numeric")
    return "\n".join([*header, "@data", frame.to_csv(index=False, header=False, na_rep="?")])
