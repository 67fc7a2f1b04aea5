"""Self-play: matchmaking, the pool of snapshots, the ladder and Elo ratings."""
