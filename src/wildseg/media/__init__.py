"""Reading, finding and drawing images."""
