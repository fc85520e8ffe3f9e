"""onmoe at its defaults on the suite: score, error ratio, and cost beside river's ARF."""

from __future__ import annotations

from functools import partial

import pandas as pd

from benchmarks import command, data, scoring
from benchmarks.data import CLASSIFICATION, REGRESSION, Stream
from benchmarks.rivals import FOREST, ONMOE


def against_best_peer(stream: Stream, peer_errors: pd.Series, seeds: int) -> command.Row:
    ours = command.over_seeds(partial(ONMOE.error, stream), seeds)
    score = partial(scoring.score, stream.task)
    kappa = scoring.temporal_kappa(ours, peer_errors["no-change"])
    return {
        "stream": stream.name,
        "task": stream.task,
        "onmoe": score(ours),
        "best peer": peer_errors.idxmin(),
        "its score": score(peer_errors.min()),
        "error ratio": scoring.error_ratio(ours, peer_errors.min()),
        "no-change": score(peer_errors["no-change"]),
        "temporal kappa": kappa if stream.task == CLASSIFICATION else None,
    }


def main(argv: list[str] | None = None) -> None:
    parser = command.parser(__doc__, "streams", "seeds")
    parser.add_argument("--timed-rows", type=int, default=5_000, help="0 skips the timings")
    args = parser.parse_args(argv)
    rows = []
    for stream in data.suite(args.shared, args.streams):
        peer_errors = data.published_errors(args.shared, stream)
        row = against_best_peer(stream, peer_errors, args.seeds)
        row["ARF's score"] = scoring.score(stream.task, peer_errors["river-arf10"])
        if args.timed_rows:
            row["onmoe µs"] = ONMOE.through_dicts.microseconds(stream[: args.timed_rows])
            row["ARF µs"] = FOREST.microseconds(stream[: args.timed_rows])
        rows.append(row)

    results = command.table(f"Accuracy in % or RMSE on whole streams, {args.seeds} seeds", rows)
    command.on_each("Beats the best peer", results.stream, results["error ratio"] < 1)
    command.mean_ratios(results, {CLASSIFICATION: 0.60, REGRESSION: 0.72})
    for rmse in results.onmoe[results.stream == "friedman_recurring"]:
        command.at_most("RMSE on friedman_recurring", rmse, 1.5)
    if args.timed_rows:
        command.on_each(
            f"Faster than river's ARF through dicts, on the first {args.timed_rows:,} rows",
            results.stream,
            results["onmoe µs"] < results["ARF µs"],
        )


if __name__ == "__main__":
    main()
