"""The counts and settings that every part may read."""

import numpy as np

from onmoe.core.parts import Arrays, Growth, within

MAX_CLASSES = 1000

STATE = {
    "hidden": "i8",
    "taken": "i8",  # rows whose label it has been given, learned yet or not
    "learned": "i8",
    "classes": "i8",  # among the learned rows; 1 for a regressor
    "labels": "i8",  # classes among the rows taken
    "horizon": "i8",  # rows that are usually learned between a prediction and its label
    "shuffled": "i8",  # rows come in several shuffled passes, so they are not new and do not drift
    "pace": "f8",  # of the nets' steps
    "seed": "i8",
    "draws": "i8",
}
WORK = {
    "cramped": "i8",  # an axis must grow
    "indexed": "i8",  # the hash indexes are filled
    "renamed": "i8",  # a feature or series has come that Python has no name for
    "room_for_rows": "i8",
}
GROWS = {
    "classes": Growth(1, doubles=True),
    "rows": Growth(2048, 8, doubles=True, most=1 << 16),  # above `learned`, for stores that fill
}


def check(a: Arrays) -> None:
    within("the count of rows", np.r_[a.core["learned"], a.core["taken"]], 0)
    within("the count of classes", a.core["classes"], a.core["learned"] > 0, a.sizes.classes)
    within("the count of labels", a.core["labels"], 0, MAX_CLASSES)
    within("the room for rows", a.sizes.rows, min(a.core["learned"] + 1, 1 << 16))
    within("the horizon", a.core["horizon"], 0)
