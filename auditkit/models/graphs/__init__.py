"""Torch copies of the graphs of ONNX and TFLite files, which give gradients and never a verdict.

`onnx_reader` and `tflite_reader` each read their format into the `Graph` of `graph`, with the functions of
`operators` and `quantisation`. `copy` runs it in batches.
"""
