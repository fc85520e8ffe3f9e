"""Orders, targets and weights that mislead stream learners, each with the most that it may cost."""
