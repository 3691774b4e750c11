"""Self-training: members label unlabelled footage together, and then learn from those labels."""
