"""Monte Carlo tree search in games that hide nothing: with a policy's network, or with random playouts."""
