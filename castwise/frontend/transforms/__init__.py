"""The transforms beyond reverse mode, within a trace. Each leaves an op for a pass."""
