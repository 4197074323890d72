"""The three dialects, and the types, extents and promotion rules that they share."""
