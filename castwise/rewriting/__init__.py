"""What passes share: the builder, the copying rewriter, type conversion and formulas."""
