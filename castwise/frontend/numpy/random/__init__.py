"""The draws of `np.random.Generator` that the device makes, from the stream of a PCG64."""
