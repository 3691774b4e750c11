"""Light heads on frozen DINOv2."""
