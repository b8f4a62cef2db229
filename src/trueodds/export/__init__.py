"""Maps as SQL, ONNX and data frame expressions."""
