"""The shared types and their geometry. No torch."""
