"""How values flow through the step of a `kernel.stencil`, and which tiles hold it."""
