#![no_main]

/// The table runs to the end of a Relay file, so any bytes reach the reader as they are.
const PROGRAM: &[u8] =
    b"#[version = \"0.0.5\"]\ndef @main() { meta[relay.Constant][0] }\n#[metadata]\n";

libfuzzer_sys::fuzz_target!(|json: &[u8]| tirlab_fuzz::exercise(
    "main.relay",
    &[PROGRAM, json].concat()
));
