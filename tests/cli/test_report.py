import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image
from onmoe.kernels.layout import RESULT

import onmoe
from onmoe.report import page, structure
from onmoe.report.history import History

NAMES = "<script>document.title=1</script>", "$\\frac$ </svg><img src=x> 価格", "<b>y&amp;"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1100,900 --dump-dom"
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.headings, self.text = [], [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["h2"]:
            self.headings.append(data)


def test_a_browser_draws_it_and_names_stay_text(cli, write, make, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    rows = [dict(zip(NAMES, (row["a"], row["b"], row["y"]), strict=True)) for row in make()]
    result = cli("run --json --report out/r.html", write("<i>.csv", rows)).json
    flags = FLAGS.split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'r.png'}"]
    command = [browser, *flags, (tmp_path / "out/r.html").as_uri()]
    shown = Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    wanted = {"Rolling error", "Expert in charge", "Gates", "Calibration", "Hierarchy"}
    assert wanted <= set(shown.headings) and shown.tags.count("svg") == len(shown.headings)
    assert not {"script", "img", "b", "i", "link", "iframe"} & set(shown.tags)
    assert all(link.startswith("#") for link in shown.links)
    assert all(text in shown.text for text in [*NAMES, "<i>.csv", f"{result['accuracy']:.2%}"])
    pixels = image.imread("r.png")[..., :3]
    assert (np.ptp(pixels, axis=2) > 0.3).mean() > 0.05  # The experts' colours were painted.


@pytest.mark.parametrize(
    ("text", "flags", "headings"),
    [
        ("x,y\n1,2.5\n", "", ["Rolling error", "Interval coverage"]),
        ("x,y\n" + "1,2.5\n" * 50, "--fast --compare", ["Rolling error", "Interval coverage"]),
        ("x,y\n1,\n2,\n", "--resume m", []),
    ],
)
def test_thin_runs_get_what_there_is_to_show(cli, text, flags, headings):
    Path("d.csv").write_text(text)
    model = onmoe.MoERegressor.fast()
    model.learn_one({"x": 1}, 1)
    model.save("m")
    assert cli(f"run d.csv --report r.html {flags}").status == 0
    shown = Page(Path("r.html").read_text()).headings
    assert [h for h in shown if h not in ("Expert in charge", "Hierarchy")] == headings


def test_a_missing_extra_is_named_before_the_run(cli, write, make, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = cli("run --report r.html", write("d.csv", make(20)))
    assert "pip install 'matplotlib'" in outcome.error and not outcome.out


def test_ten_million_rows_keep_their_sums_in_a_small_page():
    random, history, size = np.random.default_rng(0), History(), 100_000
    trace = np.zeros(size, RESULT)
    trace["expert"], trace["concept"] = (
        random.integers(16, size=size),
        random.integers(8, size=size),
    )
    trace["margin"], wrong = 0.75, 1.0 * (random.random(size) < 0.25)
    for start in range(0, 10_000_000, size):
        history.add(start + np.arange(size), trace, {"own": wrong, "base": 1 - wrong}, True)
    assert history.sums["rows"].sum() == 10_000_000 <= history.ends[-1]
    assert history.sums["expert", 3].sum() == 100 * (trace["expert"] == 3).sum()
    assert history.rolling(("loss", "own"), 20) == pytest.approx(0.25, abs=0.01)
    assert history.calibration[:, 7] == pytest.approx([1e7, 7.5e6, 100 * (1 - wrong).sum()])
    page.write("r.html", "long", "", [], onmoe.MoEClassifier(), history, [])
    assert Path("r.html").stat().st_size < 600_000


def test_gates_are_drawn_where_their_rows_are():
    random, model = np.random.default_rng(0), onmoe.MoEClassifier(seed=0, experts=4)
    corners = random.integers(2, size=(2000, 2))
    points = (corners + random.normal(0, 0.08, corners.shape)) * [1000, 0.01] + [5000, 0]
    rows = [{"noise": random.normal(), "km": km, "kg": kg} for km, kg in points.tolist()]
    experts = model.trace(rows, corners @ [1, 2])["expert"]
    axes = structure.gates(model.summary(), rows[-200:], experts[-200:])
    assert {axes.get_xlabel(), axes.get_ylabel()} == {"km", "kg"}
    dots = axes.collections[0].get_offsets()
    inside = [
        axes.patches[e].get_path().contains_point(p)
        for e, p in zip(experts[-200:], dots, strict=True)
    ]
    assert np.mean(inside) > 0.55


def test_gates_over_categories_use_two_different_columns():
    rows = [{"c": "uv"[i % 2], "d": "pqr"[i % 3]} for i in range(900)]
    model = onmoe.MoEClassifier(seed=0)
    experts = model.trace(rows, np.arange(900) % 6 == 0)["expert"]
    axes = structure.gates(model.summary(), rows, experts)
    assert {axes.get_xlabel()[0], axes.get_ylabel()[0]} == {"c", "d"}
    assert set(np.unique(axes.collections[0].get_offsets()).tolist()) == {0, 1}
