"""The dual decision (Xu et al., BMVC 2022)."""
