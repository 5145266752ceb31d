//! The command line, one argument to a line.

#![no_main]

use trimtab::flags::{self, Parsed};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((first, rest)) = input.split_first() else {
        return;
    };
    let Ok(text) = str::from_utf8(rest) else {
        return;
    };
    let mut arguments: Vec<String> = text.split('\n').map(String::from).collect();

    // The first byte names a flag, which mutation alone would rarely spell.
    let Some(flag) = flags::all()
        .nth(usize::from(*first))
        .filter(|flag| flag.kind.needs_value())
    else {
        drop(outcome(&arguments));
        return;
    };
    let mut joined = arguments.clone();
    joined[0] = format!("--{}={}", flag.name, arguments[0]);
    arguments.insert(0, format!("--{}", flag.name));
    assert_eq!(outcome(&joined), outcome(&arguments));
});

fn outcome(arguments: &[String]) -> String {
    match flags::parse(arguments) {
        Ok(Parsed::Run(settings)) => settings.configz().to_string(),
        Ok(other) => format!("{other:?}"),
        Err(error) => {
            let message = error.to_string();
            assert_eq!(message.lines().count(), 1, "{message}");
            message
        }
    }
}
