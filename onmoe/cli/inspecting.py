"""`onmoe inspect`."""

import dataclasses
from json import dumps
from typing import Any

from onmoe.cli import options
from onmoe.report.text import printable

_MOST_CLASSES_SHOWN = 30


def inspect(model: options.ModelFile, json: options.Json = False) -> None:
    """Show what a saved model has read, and its experts, concepts and latest events."""
    import onmoe
    from onmoe.cli import results
    from onmoe.cli.resuming import notes_of
    from onmoe.cli.scores import ONMOE, Scores
    from onmoe.cli.session import task_of

    learner = onmoe.load(model)
    notes, summary = notes_of(learner), learner.summary()
    facts: dict[str, Any] = {"task": task_of(learner), "parameters": learner._get_params()}
    if isinstance(learner, onmoe.MoEClassifier):
        facts["classes"] = learner.classes
    facts |= {key: notes[key] for key in ("target", "drop", "source") if notes.get(key)}
    if "position" in notes:
        facts["position"] = notes["position"]["rows"]
        facts["scores"] = Scores(**notes["scores"]).of(ONMOE)
    if json:
        print(dumps(facts | dataclasses.asdict(summary), default=_plain))
        return
    spellings: dict[str, Any] = {
        "parameters": lambda given: ", ".join(f"{key}={value}" for key, value in given.items()),
        "classes": _listed,
        "drop": _listed,
        "position": lambda rows: f"after row {rows:,}",
        "scores": results.headline,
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
