//! The onnx reader.
