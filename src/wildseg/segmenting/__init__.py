"""`Model` and `segment`: from photos and videos to scenes and results folders."""
