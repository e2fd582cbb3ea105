"""Specs, schemas and their inference."""
