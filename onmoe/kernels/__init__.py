"""Compiled code. Imports numpy and numba only, and allocates nothing."""
