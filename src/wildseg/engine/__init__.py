"""Networks as graphs: exported to ONNX, and run on a CPU without torch."""
