"""Errors, files, jobs, weights, settings, progress, threads and processes."""
