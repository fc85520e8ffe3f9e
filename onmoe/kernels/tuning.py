"""The constants that differ between classification and regression.

They were set by a random search over many streams at once, and are the same for every stream.
"""

import numpy as np

# name: (classification, regression)
CONSTANTS = {
    # Encoding
    "warm_up": (600, 1500),  # rows after which a feature's scale settles
    "knee": (1.5, 3.0),  # z beyond it is squashed, to at most twice as much
    "flag_height": (0.9, 1.7),  # a flag's size in the view
    # Standard deviations of initial weights
    "initial_value": (0.42, 0.23),
    "initial_bias": (0.5, 0.2),
    "initial_head": (0.0, 0.09),
    # Learning rates of the hidden layer, the head and the linear path
    "tracker_rates": ((0.9, 2.9, 1.7), (0.48, 0.17, 0.19)),
    "lone_rates": ((2.0, 1.5, 1.0), (0.8, 0.25, 0.15)),  # the tracker of a model without memory
    "student_rates": ((2.3, 0.47, 0.23), (0.8, 0.35, 0.18)),
    "routed_rates": ((2.0, 0.17, 0.55), (1.1, 0.26, 0.13)),
    "weight_decay": (1e-3, 0.0),
    "hat_relevance": (1.3, 0.5),
    # Concepts
    "average_share": (0.11, 0.06),  # of a concept's age, up to `average_rows`
    "average_rows": (150, 320),
    "surprise_cap": (3.0, 10.0),
    "allowance": (1.2, 1.4),  # times the usual surprise, plus `slack`, raises no alarm
    "slack": (0.1, 0.23),
    "fit_allowance": (1.5, 1.7),  # the same for a stored concept to count as fitting
    "fit_slack": (0.2, 0.15),
    "student_lead": (2.0, 0.45),  # how much it alarms that the student beats the concept
    "pause": (8.0, 5.0),  # the alarm at which a concept stops learning
    "novelty": (20.0, 28.0),  # the alarm at which a new one is born
    "recognition": (8.0, 11.0),  # the evidence at which an old one returns
    "youth": (100, 120),  # rows before a concept can raise an alarm
    "usual_rows": (200, 380),
    # Neighbours and the pool
    "optimism": (0.5, 0.5),
    "sharpness": (2.9, 2.0),
    "pool_rate": (1.8, 0.8),
    "pool_ridge": (19.0, 7.0),
}
TUNING = np.dtype([(name, "f4", np.shape(pair[0])) for name, pair in CONSTANTS.items()])


def for_task(classify: bool) -> np.ndarray:
    return np.array(tuple(pair[not classify] for pair in CONSTANTS.values()), TUNING)
