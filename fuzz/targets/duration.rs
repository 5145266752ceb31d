//! Go's durations.

#![no_main]

use trimtab_api::duration::{format, parse};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = parse(text) {
        assert_eq!(parse(&format(duration)), Ok(duration));
    }
});
