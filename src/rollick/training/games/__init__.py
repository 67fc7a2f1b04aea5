"""Several seats: who plays which, teams, self-play, the ladder and hierarchies."""
