"""Devices, their buffers and built kernels, and the running of a manifest on them."""
