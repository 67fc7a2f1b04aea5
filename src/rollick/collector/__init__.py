"""The collector, which plays actors in worlds and fills their lanes. Nothing here imports torch."""
