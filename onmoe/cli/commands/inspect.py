"""`onmoe inspect`."""

import dataclasses
from inspect import signature
from json import dumps
from typing import Any

from onmoe.cli import options, terminal
from onmoe.report.text import printable

_MOST_CLASSES_SHOWN = 30


def inspect(model: options.ModelFile, json: options.Json = False) -> None:
    """Show what a saved model has read, what drives it, and what has changed."""
    import onmoe
    from onmoe.report import results
    from onmoe.runtime.job import notes_of, scores_of, task_of
    from onmoe.runtime.scoring.scores import NOVEL, ONMOE

    learner = onmoe.load(model)
    terminal.compile_engine(learner)
    notes, scores, summary = notes_of(learner), scores_of(learner), learner.summary()
    parameters = {name: getattr(learner, name) for name in signature(type(learner)).parameters}
    facts: dict[str, Any] = {"task": task_of(learner), "parameters": parameters}
    if isinstance(learner, onmoe.MoEClassifier):
        facts["classes"] = learner.classes
    facts |= {key: notes[key] for key in ("target", "id", "drop", "source") if notes.get(key)}
    if "position" in notes:
        facts["position"] = notes["position"]["rows"] + notes["position"].get("is_open", 0)
    if scores.scored:
        facts["scores"] = scores.of(ONMOE)
    if learner.n_pending or learner.n_expired:
        facts |= {"pending": learner.n_pending, "expired": learner.n_expired}
    if (novel := scores.recent("novel")) is not None:
        facts["novelty"] = novel
    if json:
        print(dumps(facts | dataclasses.asdict(summary), default=_plain))
        return
    spellings: dict[str, Any] = {
        "parameters": lambda given: ", ".join(
            f"{k}={v}" for k, v in given.items() if v is not None
        ),
        "classes": _listed,
        "drop": _listed,
        "position": lambda rows: f"after row {rows:,}",
        "scores": results.headline,
        "pending": lambda count: f"{count:,} events wait for their label",
        "expired": lambda count: f"{count:,} events waited past the time-out",
        "novelty": lambda share: f"{share:.1%} of recent rows are above {NOVEL}; 1% is usual",
    }
    for key, value in facts.items():
        print(printable(f"{key.capitalize():<11} {spellings.get(key, str)(value)}"))
    print()
    for line in repr(summary).split("\n"):
        print(printable(line))


def _listed(names: list) -> str:
    more = len(names) - _MOST_CLASSES_SHOWN
    return ", ".join(map(repr, names[:_MOST_CLASSES_SHOWN])) + f" and {more:,} more" * (more > 0)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
