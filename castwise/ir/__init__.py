"""What the dialects share: extents, sizes, index maps, dtypes, attributes and op interfaces."""
