"""The three dialects, with their promotion and overload rules, their verifier, and `Target`."""
