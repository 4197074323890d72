"""What the front end knows of Python itself: frames, code, nested values and outside state."""
