"""Where a run's experience comes from: environments or data sets."""
