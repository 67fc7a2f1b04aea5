"""`rollick play --web`: a game against an agent, on a page that is served to this machine."""
