"""The state outside a traced function: what it has read of it, and what it leaves there."""
