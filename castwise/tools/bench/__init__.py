"""`castwise bench`: checks and times the workloads, beside NumPy and the installed peers."""
