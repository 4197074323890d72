"""What runs the IR: OpenCL devices, and a NumPy evaluator that is their oracle."""
