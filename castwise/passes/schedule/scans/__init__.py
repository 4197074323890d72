"""Scans: the strategies for a launch around a `kernel.scan`, and for one in a kernel's loop."""
