"""The paper's Panoptic FPN on ResNet-50."""
