"""The stand-ins for arrays and numbers, and the graph and sizes that they record."""
