"""What `fuse` decides: the cost of each value, and the kernels that compute it."""
