"""What is done with a run: evaluating, plotting, watching, exporting, and playing against it."""
