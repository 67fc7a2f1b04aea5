"""`rollick arena`: a tournament, and its ratings."""
