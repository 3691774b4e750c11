"""EOPSN (Hwang et al., CVPR 2021)."""
