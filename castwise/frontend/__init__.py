"""Traces plain NumPy code into `array` IR."""
