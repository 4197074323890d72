"""Runs the loops and branches of traced code, and makes ops of them."""
