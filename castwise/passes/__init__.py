"""The passes, one a file, with the builder and the rule tables that they share."""
