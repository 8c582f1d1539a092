#![no_main]

use tirlab::exchange::link::Link;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(fragment) = Link::parse(text).and_then(|link| link.to_fragment()) {
        Link::parse(&fragment).expect("a link that tirlab wrote must open");
    }
});
