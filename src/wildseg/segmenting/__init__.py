"""`segment` and `ensemble`: from photos and videos to results folders."""
