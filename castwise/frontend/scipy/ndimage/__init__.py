"""`scipy.ndimage`. A filter extends its input by the boundary mode, and combines shifted views."""
