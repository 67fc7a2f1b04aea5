"""`rollick export`: a policy as ONNX or as plain weights."""
