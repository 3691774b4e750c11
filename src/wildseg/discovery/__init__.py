"""From unknown objects to known classes: group them, review them, and teach them to a model."""
