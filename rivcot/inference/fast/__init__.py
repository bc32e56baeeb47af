"""`--fast`: on a CPU, the model's layers as graphs for ONNX Runtime, with their products in 8 bits."""
