"""Names for objects: guesses at what they are, and their match to a text."""
