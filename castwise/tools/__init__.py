"""The command-line tools: `castwise` and `castwise-opt`."""
