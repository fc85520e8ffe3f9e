"""A job's result: as data, as a sentence and as a table."""

import datetime
from typing import Any

from onmoe.runtime.job import Job
from onmoe.runtime.scoring.scores import BASE_RATE, NO_CHANGE, ONMOE

_MEASURES = {
    "accuracy": ("Accuracy", ".2%"),
    "temporal_kappa": ("Temporal kappa", ".3f"),
    "log_loss": ("Log loss", "#.4g"),
    "roc_auc": ("ROC-AUC", ".3f"),
    "pr_auc": ("PR-AUC", ".3f"),
    "rmse": ("RMSE", ",.5g"),
    "mae": ("MAE", ",.5g"),
    "learner_rows_per_second": ("Rows a second", ",.0f"),
}


def of(job: Job) -> dict[str, Any]:
    """Only what JSON can hold, apart from a class."""
    scores, model = job.scores, job.model
    delay = str(model.delay) if isinstance(model.delay, datetime.timedelta) else model.delay
    result = {"task": job.task, "delay": delay, "rows": scores.rows, "scored": scores.scored}
    result |= {
        "unanswered": scores.unanswered,
        "pending": model.n_pending,
        "expired": model.n_expired,
    }
    result |= scores.of(ONMOE) | {"no_change": scores.of(NO_CHANGE)}
    if scores.positive is not None:
        result["positive"] = job.engine.classes.labels[scores.positive]
        result["base_rate"] = scores.of(BASE_RATE)
    for name, rival in job.scorer.rivals.items():
        speed = {"learner_rows_per_second": rival.n_rows / rival.seconds} if rival.seconds else {}
        result.setdefault("rivals", {})[name] = scores.of(name) | speed
    return result


def _spell(value: float | None, spec: str) -> str:
    if value is None:
        return "-"
    return format(value, ",.0f" if 1e5 <= value < 1e15 else spec)


def headline(measures: dict[str, Any]) -> str:
    keys = [key for key in ("accuracy", "log_loss", "pr_auc", "rmse") if key in measures]
    return ", ".join(f"{_MEASURES[k][0]} {_spell(measures[k], _MEASURES[k][1])}" for k in keys)


def description(result: dict[str, Any]) -> str:
    facts = {
        "without a label": result["rows"] - result["scored"],
        "labels of earlier events": result["scored"] - result["rows"],
        "before the first label": result["unanswered"],
        "expired": result["expired"],
        "read before resuming": result.get("resumed_at", 0),
        "more skipped as bad": result.get("skipped", 0),
        "more passed over by their id": result.get("repeated", 0),
        "labels that no event waited for": result.get("unmatched", 0),
    }
    counts = "".join(f", {count:,} {what}" for what, count in facts.items() if count > 0)
    delay = f"{result['delay']:,} rows" if type(result["delay"]) is int else result["delay"]
    late = f", with labels {delay} late" if result["delay"] else ""
    is_timed = "rows_per_second" in result and "rivals" not in result
    speed = f", at {result['rows_per_second']:,.0f} rows a second" if is_timed else ""
    subject = result["task"].capitalize() + f" of {result.get('target')!r}" * ("target" in result)
    sought = f"; the positive class is {result['positive']!r}" if "positive" in result else ""
    return f"{subject}{late}: {result['rows']:,} rows{counts}{speed}{sought}"


def table(result: dict[str, Any]) -> list[list[str]]:
    """The headings, then a row for each learner."""
    shown = {key: value for key, value in _MEASURES.items() if key in result}
    learners = {ONMOE: result, **result.get("rivals", {}), NO_CHANGE: result["no_change"]}
    learners |= {BASE_RATE: result["base_rate"]} if "base_rate" in result else {}
    return [["Learner", *(title for title, _ in shown.values())]] + [
        [name, *(_spell(measures.get(key), spec) for key, (_, spec) in shown.items())]
        for name, measures in learners.items()
    ]
