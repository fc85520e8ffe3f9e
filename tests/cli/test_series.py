import io

import numpy as np
import pandas as pd
import pytest

import onmoe

SERIES = "--time day --series shop --delay 7d"


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_a_file_sorted_series_by_series_is_an_honest_backtest(cli, shops, monkeypatch, name):
    monkeypatch.setattr("onmoe.cli.training.training._STEP", 100)
    table = pd.DataFrame(shops()).sort_values(["shop", "day"], ignore_index=True)
    table.to_csv("d.csv", index=False)
    table.to_json("d.jsonl", orient="records", lines=True)
    outcome = cli(f"run {name} {SERIES} --json --quantiles 0.1,0.9 --predictions p.csv")
    model = onmoe.MoERegressor(time="day", series="shop", delay="7d", seed=0)
    expected = model.replay(table[["day", "shop"]], table.y, quantiles=[0.1, 0.9])
    written = pd.read_csv("p.csv").sort_values("row", ignore_index=True)
    assert (
        written[["day", "shop"]].equals(table[["day", "shop"]]) and "order of 'day'" in outcome.err
    )
    assert written[["q(0.1)", "q(0.9)"]].to_numpy() == pytest.approx(expected.to_numpy())
    naive = table.groupby("shop").y.shift(7, fill_value=0)
    assert outcome.json["no_change"]["mae"] == pytest.approx(abs(naive - table.y).mean())


def test_without_a_delay_rows_of_one_date_do_not_see_each_other(cli, write, shops):
    table = pd.DataFrame(rows := shops(30))
    result = cli("run --time day --series shop --json", write("d.csv", rows)).json
    naive = table.groupby("shop").y.shift(1, fill_value=0)
    assert result["no_change"]["mae"] == pytest.approx(abs(naive - table.y).mean())


def test_a_sorted_file_that_grew_resumes(cli, write, shops):
    def by_shop(days):
        return write("d.csv", sorted(shops(days), key=lambda row: row["shop"]))

    cli(f"run {SERIES} --save m", by_shop(80))
    resumed = cli("run --resume m --json --delay 168h --series SHOP", by_shop(120)).json
    assert resumed["resumed_at"] == 400
    assert resumed["rmse"] == pytest.approx(cli(f"run d.csv {SERIES} --json").json["rmse"])
    assert "--series cannot change" in cli("run d.csv --resume m --series day").error


def test_a_pipe_that_goes_back_in_time_is_refused(cli, write, shops):
    rows = sorted(shops(20), key=lambda row: row["shop"])
    piped = cli(f"run - {SERIES}", stdin=write("d.csv", rows).read_text())
    assert "row 21" in piped.error and "time order" in piped.error


def test_a_pipe_may_ask_about_the_future(cli, write, shops):
    rows = shops(60)
    asking = [*rows[:200], *(row | {"y": None} for row in rows[200:]), *rows[200:]]
    result = cli(f"run - {SERIES} --json", stdin=write("d.csv", asking).read_bytes()).json
    plain = cli(f"run {SERIES} --json", write("d.csv", rows)).json
    assert (result["rows"], result["no_change"]) == (400, pytest.approx(plain["no_change"]))


def test_a_forecast_is_the_models(cli, write, shops):
    cli(f"run {SERIES} --save m", write("d.csv", shops()))
    written = pd.read_csv(io.StringIO(cli("forecast m --steps 7 --quantiles 0.5 --intervals").out))
    expected = onmoe.load("m").forecast(7, with_interval=True)
    assert list(written) == ["shop", "day", "prediction", "lower", "upper", "q(0.5)"]
    assert written.day[:2].tolist() == ["2024-04-30", "2024-05-01"]
    for name in "lower", "prediction", "upper":
        assert written[name].to_numpy() == pytest.approx(expected[name].to_numpy())
    usual = 10.0 ** written.shop.str[1].astype(int) * (
        3 + (pd.to_datetime(written.day).dt.day_of_week > 4)
    )
    assert np.median(abs(written.prediction / usual - 1)) < 0.1


def test_a_model_that_cannot_forecast_says_why(cli, write, shops):
    cli("run --save m", write("d.csv", shops(30)))
    assert "run with --time" in cli("forecast m --steps 1").error
    cli("run d.csv --time day --save m")
    assert "--series" in cli("forecast m --steps 1").error
    for flag, cause in ("--delay 7", "a --delay in rows"), ("--timeout 7d", "a --timeout"):
        cli(f"run --time day {flag} --save m", write("d.csv", shops(30, n=1)))
        assert cause in cli("forecast m --steps 1").error


def test_rows_that_share_a_date_are_pointed_out(cli, write, shops, payments):
    note = "the score is not a forecast's"
    assert cli("run", write("d.csv", shops())).err.count(note) == 1
    assert note not in cli(f"run d.csv {SERIES}").err + cli("run", write("e.csv", payments())).err
    assert note in cli("run d.csv --delay 1").err
    assert note not in cli("run d.csv --delay 100000").err
    newest_first = write("e.csv", payments(200)[::-1])
    assert "not in the order of 'at'" in cli("run --time at", newest_first).err


def test_a_clock_of_numbers_is_seconds_unless_they_spell_dates(cli, write, shops):
    rows = shops(60)
    expected = cli(f"run {SERIES} --json", write("d.csv", rows)).json["rmse"]
    compact = [row | {"day": row["day"].replace("-", "")} for row in rows]
    assert cli(f"run {SERIES} --json", write("d.csv", compact)).json["rmse"] == expected
    counted = [row | {"day": i // 5} for i, row in enumerate(rows)]
    assert "taken for seconds" in cli(f"run {SERIES}", write("d.csv", counted)).err


@pytest.mark.parametrize("months", [1, 3])
@pytest.mark.parametrize("series", ["", "--series shop"])
def test_no_change_looks_as_many_months_back_as_the_model(cli, months, series):
    table = pd.DataFrame({"day": pd.date_range("2001-01-01", periods=60, freq="MS"), "shop": "a"})
    table.assign(y=np.arange(60.0)).to_csv("d.csv", index=False)
    result = cli(f"run d.csv --time day --delay {months}mo --task regression --json {series}").json
    assert result["no_change"]["mae"] == pytest.approx(np.arange(60).clip(max=months).mean())


def test_a_forecast_names_numbered_series_as_the_file_did(cli, write, shops):
    rows = [row | {"shop": 100 + int(row["shop"][1])} for row in shops(30)]
    cli(f"run {SERIES} --save m", write("d.csv", rows))
    assert cli("forecast m --steps 1").out.splitlines()[1].startswith("100,2024-01-31,")
