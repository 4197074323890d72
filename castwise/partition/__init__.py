"""Cuts a program into stages and pieces, for arrays that no one buffer holds."""
