"""Runs a function without lasting effect, and lists what it did."""
