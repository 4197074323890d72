"""Compile NumPy functions into fused OpenCL kernels."""
