"""Errors, argument checks and other helpers that every layer uses."""
