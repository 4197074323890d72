"""Schedules for a reduction that uses each of its two operands many times."""
