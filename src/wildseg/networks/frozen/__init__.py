"""Pretrained networks that work beside a trained one."""
