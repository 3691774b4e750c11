"""Closed-set checkpoints in transformers' format, as they are: EoMT, Mask2Former and SegFormer."""
