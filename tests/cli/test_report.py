import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image

import onmoe
from onmoe.report import charts, page, probabilities, results, structure
from onmoe.runtime.answers import Wanted
from onmoe.runtime.job import Job
from onmoe.runtime.scoring.entries import ENTRY
from onmoe.runtime.scoring.history import History
from tests.cli.browser import Page, show

NAMES = "<script>document.title=1</script>", "$\\frac$ </svg><img src=x> 価格", "<b>y&amp;"


def test_a_browser_draws_it_and_names_stay_text(cli, write, make, tmp_path):
    rows = [dict(zip(NAMES, (row["a"], row["b"], row["y"]), strict=True)) for row in make()]
    result = cli("run --json --report out/r.html", write("<i>.csv", rows)).json
    shown = show((tmp_path / "out/r.html").as_uri(), tmp_path)
    wanted = {"Rolling error", "Expert in charge", "Gates", "Calibration", "Hierarchy"}
    assert wanted | {"Novelty", "Importance", "Drift"} <= set(shown.headings)
    assert shown.tags.count("svg") == len({*shown.headings} - {"Changes"})
    assert not {"script", "img", "b", "i", "link", "iframe"} & set(shown.tags)
    assert all(link.startswith("#") for link in shown.links)
    assert all(text in shown.text for text in [*NAMES, "<i>.csv", f"{result['accuracy']:.2%}"])
    pixels = image.imread("shown.png")[..., :3]
    assert (np.ptp(pixels, axis=2) > 0.3).mean() > 0.01  # The experts' colours were painted.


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
    assert [h for h in shown if h in ("Rolling error", "Interval coverage")] == headings


def test_a_rare_class_gets_precision_and_a_calibration_that_can_be_read(cli, write, make):
    rows = [row | {"y": "<b>fraud" if row["y"] > 4.5 else "fine"} for row in make(4000, False)]
    cli("run --report r.html", write("d.csv", rows))
    shown = Page(Path("r.html").read_text())
    assert {"Rolling log loss", "Precision and recall", "Calibration"} <= {*shown.headings}
    assert "Probability given to class <b>fraud" in shown.text and "b" not in shown.tags


def test_the_dots_of_a_rare_class_lie_where_its_rows_do():
    random, job = np.random.default_rng(0), Job(onmoe.MoEClassifier(), Wanted())
    job.model.learn_many([{}, {}], [1, 0])  # The sought class is the first.
    given = 10 ** random.uniform(-4, -1, 400_000)
    job.scores.add("onmoe", 1.0 * (random.random(len(given)) > 2 * given), given * 0, 1 - given)
    x, y = probabilities.rare_calibration(job.scores, "1").containers[0].lines[0].get_data()
    assert len(x) == 10 and y / x == pytest.approx(2, rel=0.12)


def test_series_are_drawn_with_their_names_and_a_change_is_listed(cli, write, shops):
    rows = [row | {"shop": f"<i>{row['shop']}"} for row in shops()]
    cli("run --time day --series shop --delay 7d --report r.html", write("d.csv", rows))
    shown = Page(Path("r.html").read_text())
    assert "Forecasts" in shown.headings and shown.text.count("<i>s") >= 4 and "i" not in shown.tags
    cli("run abrupt_regression --report r.html")
    assert "relation changed" in Page(Path("r.html").read_text()).text


def test_a_missing_extra_is_named_before_the_run(cli, write, make, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = cli("run --report r.html", write("d.csv", make(20)))
    assert "pip install 'matplotlib'" in outcome.error and not outcome.out


def test_two_million_rows_keep_their_sums_in_a_small_page():
    random, job, size = np.random.default_rng(0), Job(onmoe.MoEClassifier(), Wanted()), 100_000
    job.model.learn_many([{}] * 3, [0, 1, 2])
    job.record(every_row=True)
    entries, history = np.zeros(size, ENTRY), job.scorer.history
    entries["expert"], entries["concept"] = random.integers([[16], [8]], size=(2, size))
    entries["probability"], entries["truth"] = 0.75, random.random(size) < 0.25
    for _ in range(20):
        job.scorer.add(entries, [])
    assert history.sums["scored"].sum() == 2_000_000 <= history.ends[-1]
    assert history.sums["expert", 3].sum() == 20 * (entries["expert"] == 3).sum()
    assert history.rolling(("loss", "onmoe"), 20) == pytest.approx(0.25, abs=0.03)
    assert history.calibration[:, 7] == pytest.approx([2e6, 1.5e6, 20 * sum(entries["truth"] == 0)])
    assert len(page.render("long", results.of(job), job)) < 600_000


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


def test_the_ticks_of_shares_say_where_they_are():
    axes = charts.bars({"a": 0.198, "b": 0.1}, "Share")
    ticks = [float(label.get_text().strip("%")) / 100 for label in axes.get_xticklabels()]
    assert ticks == pytest.approx(axes.get_xticks())


def test_experts_fill_their_chart_between_the_rows_that_were_assessed():
    history, entries = History(0), np.zeros(200, ENTRY)
    for start in range(0, 100_000, 3200):
        history.add_assessed(start + np.arange(200), entries)
    (area,) = charts.in_charge(history, "expert").collections[0].get_paths()
    assert all(area.contains_point((row, 0.5)) for row in range(50, 99_000, 500))
