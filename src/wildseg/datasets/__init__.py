"""Labelled data, in the layouts that people keep it in."""
