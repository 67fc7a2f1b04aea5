"""`rollick watch`: episodes as video, and what the network looks at."""
