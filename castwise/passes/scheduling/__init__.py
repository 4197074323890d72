"""What `schedule` does to a kernel: the strategies, and the analysis that picks one."""
