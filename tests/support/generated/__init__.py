"""Whole NumPy programs made at random, and the checks that they are compiled correctly."""
