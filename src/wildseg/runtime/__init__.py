"""Graphs, and what runs them: torch, or OpenVINO by way of ONNX."""
