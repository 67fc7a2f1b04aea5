"""From a player's description to an actor, and who takes which seat."""
