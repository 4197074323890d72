"""What `lower-to-opencl` does to values, to indices, and to a work-group's reductions."""
