"""What the families that find objects by boxes share: the Panoptic FPN."""
