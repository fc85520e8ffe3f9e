"""All learning, as kernels over the arrays that each part declares. Start at `step.py`."""
