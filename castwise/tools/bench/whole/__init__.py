"""`castwise bench --programs`: checks and times whole programs, each library in its own process."""
