"""One module or package for each pass, under its name. `pipeline` has their order."""
