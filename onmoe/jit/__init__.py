"""The only code that touches private interfaces of numba and CPython."""
