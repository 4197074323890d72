"""Python's own arithmetic, on the numbers that the device computes."""
