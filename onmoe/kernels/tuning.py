"""The constants that differ between classification and regression.

They were set by a random search over many streams at once, and are the same for every stream.
"""

from typing import Any

import numpy as np

# name: (classification, regression)
CONSTANTS: dict[str, tuple[Any, Any]] = {
    # Encoding
    "warm_up": (1000, 1800),  # rows after which a feature's scale settles
    "knee": (1.5, 2.7),  # z beyond it is squashed, to at most twice as much
    "flag_height": (1.0, 1.8),  # a flag's size in the view
    "hat_gain": (2.2, 1.0),  # how much faster hats learn than the value itself
    "hat_relevance": (1.2, 0.65),
    # Standard deviations of initial weights
    "initial_value": (0.42, 0.21),
    "initial_bias": (0.45, 0.16),
    "initial_head": (0.0, 0.13),
    # Learning rates of the hidden layer, the head and the linear path
    "tracker_rates": ((1.0, 3.0, 1.5), (0.5, 0.15, 0.15)),
    "lone_rates": ((1.1, 0.45, 0.7), (0.6, 0.3, 0.11)),  # the tracker of a model without memory
    "student_rates": ((2.5, 0.42, 0.18), (0.8, 0.48, 0.18)),
    "routed_rates": ((2.5, 0.2, 0.4), (1.3, 0.3, 0.14)),
    "weight_decay": (5e-4, 5e-5),
    # Concepts
    "average_share": (0.17, 0.05),  # of a concept's age, up to `average_rows`
    "average_rows": (800, 360),
    "surprise_cap": (3.3, 10.0),
    "student_lead": (3.7, 0.42),  # how much it alarms that the student beats the concept
    "recognition": (9.0, 11.0),  # the evidence at which an old concept returns
    "loyalty": (2.0, 0.0),  # log odds at first that a concept is still right after a birth
    "youth": (80, 120),  # rows before a concept can raise an alarm
    # The linear member's ridge: a constant, and a part that shrinks with the rows seen
    "linear_floor": (0.005, 1.8e-4),
    "linear_ridge": (7.0, 1.7),
    # The pool
    "pool_rate": (2.0, 0.9),
    "pool_ridge": (16.0, 8.5),
}
TUNING = np.dtype([(name, "f4", np.shape(pair[0])) for name, pair in CONSTANTS.items()])


def for_task(classify: bool) -> np.ndarray:
    return np.array(tuple(pair[not classify] for pair in CONSTANTS.values()), TUNING)
