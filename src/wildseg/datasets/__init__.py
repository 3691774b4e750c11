"""Labelled data and results on disk."""
