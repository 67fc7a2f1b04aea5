"""A run's settings: presets applied, what may change on resume, and what does not combine."""
