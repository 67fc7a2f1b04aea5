"""From what the user named to copies of that environment, each faithful to it and in its wrappers."""
