"""Mask2Former and its backbones."""
