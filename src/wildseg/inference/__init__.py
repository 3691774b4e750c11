"""From an image to a Scene."""
