"""Stored models, and a photo's way through one. Start at predictor.py."""
