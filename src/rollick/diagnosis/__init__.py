"""The verdict on a run: how good its agent is, what held it back, and what to do next."""
