"""Stored models, and the readers that take a network from an image to its evidence."""
