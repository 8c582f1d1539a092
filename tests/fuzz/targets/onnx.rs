#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tirlab_fuzz::exercise("model.onnx", bytes));
