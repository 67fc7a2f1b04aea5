"""`rollick record`: episodes as a Minari data set."""
