"""What the IR becomes: OpenCL C with its manifest, or values computed by NumPy."""
