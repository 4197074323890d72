"""What the user's rewritten code calls while it is traced: Python's own rules, made visible."""
