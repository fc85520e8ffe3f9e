"""The compile cache, and the kernels as plain Python. Each needs processes of its own."""

import ast
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import onmoe
from tests.kernels.lessons import assert_close, row, stream

PACKAGE = Path(onmoe.__file__).parent
SOURCES_ONLY = shutil.ignore_patterns("__pycache__")


def run(script, folder, package=PACKAGE, **environment):
    """What a script prints, read as JSON."""
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_DISABLE_JIT"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(script)],
        cwd=folder,
        env=inherited | {"PYTHONPATH": str(package.parent)} | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class TinyPackage:
    """The real compiler and cache, with one entry that calls one kernel in another file."""

    def __init__(self, folder):
        self.folder, self.core = folder, folder / "onmoe" / "core"
        self.cache = self.core / "__pycache__"
        shutil.copytree(PACKAGE / "jit", folder / "onmoe" / "jit", ignore=SOURCES_ONLY)
        (folder / "onmoe" / "__init__.py").touch()
        self.core.mkdir()
        self.write("outer", "entry", "inner.inner(x)", "from onmoe.core import inner")
        self.write("inner", "kernel", "x + 1")

    def write(self, name, decorator, value, imports=""):
        (self.core / f"{name}.py").write_text(
            f"from onmoe.jit.compiler import {decorator}\n{imports}\n"
            f"@{decorator}\ndef {name}(x):\n    return {value}\n"
        )

    def call(self, first="pass"):
        """The entry's answer for 1, and whether it came from the cache."""
        script = f"""
            import json
            from onmoe.core.outer import outer
            {first}
            print(json.dumps([outer(1), bool(outer.stats.cache_hits)]))
        """
        home = str(self.folder / "home")
        elsewhere = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
        return tuple(run(script, self.folder, self.core.parent, **elsewhere))


@pytest.fixture
def tiny(tmp_path):
    return TinyPackage(tmp_path)


def test_an_edit_to_a_kernel_in_another_file_is_not_served_stale(tiny):
    assert tiny.call() == (2, False)
    assert tiny.call() == (2, True)
    tiny.write("inner", "kernel", "x + 2")
    assert tiny.call() == (3, False)


def scramble_machine_code(data):
    """The file still unpickles."""
    start = min(data.find(magic) % len(data) for magic in (b"\x7fELF", b"\xcf\xfa\xed\xfe")) + 64
    return data[:start] + b"\xcc" * 256 + data[start + 256 :]


def cut_short(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", cut_short), ("nbc", cut_short), ("nbc", scramble_machine_code)]
)
def test_a_damaged_cache_costs_one_recompile(tiny, suffix, damage):
    tiny.call()
    (path,) = tiny.cache.glob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert tiny.call() == (2, False)
    assert tiny.call() == (2, True)


def test_kernels_compile_where_no_cache_can_be_made(tiny):
    # Files in the place of the folders stop even the superuser.
    tiny.cache.touch()
    (tiny.folder / "home").touch()
    assert tiny.call() == (2, False)
    assert not list(tiny.folder.rglob("*.nbi"))


def test_kernels_compile_when_the_cache_can_take_no_more(tiny):
    pytest.importorskip("resource")
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert tiny.call(full_disk) == (2, False)
    assert not list(tiny.folder.rglob("*.nbc"))


ANSWERS = """
import json
import onmoe
from numba.core import event

def answers(kind, rows, targets):
    model, found = kind(seed=1), []
    for x, y in zip(rows, targets):
        is_class = type(y) is int
        found.append(model.predict_proba_one(x).get(0, 0) if is_class else model.predict_one(x))
        model.learn_one(x, y)
    return found

with open("streams.json") as file, event.install_recorder("numba:compile") as compiled:
    kinds = onmoe.MoEClassifier, onmoe.MoERegressor
    found = [answers(kind, *stream) for kind, stream in zip(kinds, json.load(file))]
print(json.dumps({"answers": found, "compiled": len(compiled.buffer)}))
"""


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """A folder with a short stream for each task: long enough for trees and a second expert."""
    folder, rows = tmp_path_factory.mktemp("streams"), 140
    tasks = [
        (
            [row(task, i) | {"kind": "abc"[i * i % 3]} for i in range(rows)],
            stream(task)[1][:rows].tolist(),
        )
        for task in ("ternary", "regression")
    ]
    (folder / "streams.json").write_text(json.dumps(tasks))
    return folder


@pytest.fixture(scope="module")
def compiled_run(streams):
    """Of a process that starts after this one has loaded the kernels."""
    for kind in onmoe.MoEClassifier, onmoe.MoERegressor:
        kind().engine.compile()
    return run(ANSWERS, streams)


@pytest.mark.skipif(bool(os.environ.get("NUMBA_DISABLE_JIT")), reason="nothing has been compiled")
def test_a_second_process_compiles_nothing(compiled_run):
    assert compiled_run["compiled"] == 0


def test_plain_python_gives_nearly_the_compiled_predictions(streams, compiled_run):
    plain = run(ANSWERS, streams, NUMBA_DISABLE_JIT="1")
    assert plain["compiled"] == 0
    for found, expected in zip(plain["answers"], compiled_run["answers"], strict=True):
        assert np.std(expected) > 0.1
        assert_close(found, expected, 0.01)


LATE_LABELS = """
import json
import numpy as np
import onmoe

X = np.random.default_rng(0).normal(size=(30, 2))
print(json.dumps(onmoe.MoERegressor(seed=1, delay=3).replay(X, X[:, 0]).tolist()))
"""


def test_plain_python_holds_late_labels_too(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    expected = onmoe.MoERegressor(seed=1, delay=3).replay(X, X[:, 0])
    assert_close(run(LATE_LABELS, tmp_path, NUMBA_DISABLE_JIT="1"), expected, 0.01)


NEW_MEMBER = """
from onmoe.jit.compiler import inlined

HEAD, WEIGHT = "regression", 0.1
STATE = {"rows": "i8", "sum": "f8"}


@inlined
def consult(m, seat):
    m.opinions[seat, 0] = m.average.sum / max(m.average.rows, 1)


@inlined
def learn(m, seat, target, weight):
    m.average.rows += 1
    m.average.sum += target
"""


def package_with_a_new_member(folder):
    package = shutil.copytree(PACKAGE, folder / "onmoe", ignore=SOURCES_ONLY)
    (package / "core" / "members" / "average.py").write_text(NEW_MEMBER)
    layout = package / "core" / "layout.py"
    statements = ast.parse(layout.read_text()).body
    listing = next(s for s in statements if ast.unparse(s).startswith("MEMBERS"))
    lines = layout.read_text().splitlines()
    lines.insert(listing.end_lineno, "from onmoe.core.members import average; MEMBERS += [average]")
    layout.write_text("\n".join(lines))
    return package


def test_a_member_is_one_file_and_the_list_and_starts_fresh_in_an_older_model(tmp_path):
    model, (X, y, _) = onmoe.MoERegressor(seed=1), stream("regression")
    model.replay(X[:300], y[:300])
    model.save(tmp_path / "older.onmoe")
    np.savez(tmp_path / "rows", X=X[300:320], y=y[300:320])
    script = """
        import json
        import numpy as np
        import onmoe
        from onmoe.core import layout, pool
        from onmoe.core.gates.gaussian import MEAN

        seat = [name for name, _ in layout.seats_of("regression", True)].index("average")

        def member(model):
            state = model.engine.state
            return int(state["average"]["rows"]), float(state["pools"][pool.NEXT, MEAN, seat])

        model, rows = onmoe.load("older.onmoe"), np.load("rows.npz")
        found = {"new": member(onmoe.MoERegressor()), "loaded": member(model)}
        found["answers"] = np.asarray(model.replay(rows["X"], rows["y"])).tolist()
        model.save("newer.onmoe")
        print(json.dumps(found | {"taught": member(onmoe.load("newer.onmoe"))}))
    """
    found = run(script, tmp_path, package_with_a_new_member(tmp_path), NUMBA_DISABLE_JIT="1")
    assert found["new"] == [0, pytest.approx(0.1)]
    assert found["loaded"] == [0, 0]
    assert found["taught"][0] == 20
    assert found["taught"][1] != 0
    # It must earn a weight, so at first the model answers as it would have.
    assert_close(found["answers"][0], model.predict_one(row("regression", 300)), 1e-3)
    with pytest.raises(onmoe.ModelFileError, match="parts that this version does not know"):
        onmoe.load(tmp_path / "newer.onmoe")
