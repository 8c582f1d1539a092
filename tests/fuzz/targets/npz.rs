#![no_main]

use tirlab::exchange::npz;

const MAX_BYTES: u64 = 16 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(arrays) = npz::read(bytes, MAX_BYTES) {
        let held: usize = arrays.iter().map(|(_, array)| array.bytes().len()).sum();
        assert!(held as u64 <= MAX_BYTES);
    }
});
