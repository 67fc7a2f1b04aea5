"""From raw observations to what networks read: scaling, one-hot coding and running statistics."""
