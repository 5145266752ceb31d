use proptest::prelude::*;

use super::*;

fn q(text: &str) -> Quantity {
    text.parse().expect("a quantity")
}

#[test]
fn text_is_printed_in_canonical_form() {
    let table = "0Gi=0 .=0 1.5=1500m 1000m=1 1000=1k 1024=1024 1.5Gi=1536Mi 1024Mi=1Gi 0.5Ki=512 0.9765625Ki=1k 1.G=1G \
        1.1Ki=1126400m 12e6=12e6 1E4=10e3 1e0=1 1e-2=10e-3 1E=1E 0.1n=1n -0.1n=-1n 1e-99999=1e-9 -007M=-7M \
        9Ei=9223372036854775807 100E=100E 0.000000000001Ki=2n 1.0000000000000000000000000000000000000000001=1000000001n";
    for (text, canonical) in table.split(' ').filter_map(|row| row.split_once('=')) {
        assert_eq!(q(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn malformed_text_is_refused() {
    for text in [
        "", " 1", "1 ", "1K", "1ki", "1i", "1.1.M", "1e", "1e-", "1e1.5", "--1", "1Mi1", "é",
    ] {
        assert_eq!(
            text.parse::<Quantity>(),
            Err(ParseQuantityError(text.into()))
        );
    }
}

#[test]
fn a_sum_keeps_the_format_of_its_first_term_that_is_not_zero() {
    assert_eq!((q("0") + q("1Gi") + q("1073741824")).to_string(), "2Gi");
    assert_eq!((q("1073741824") + q("1Gi")).to_string(), "2147483648");
    assert_eq!((q("0") - q("1Ki") * 3).to_string(), "-3Ki");
}

#[test]
fn values_round_away_from_zero_and_saturate() {
    for (text, value, milli) in [
        ("1001u", 1, 2),
        ("-1.5", -2, -1500),
        ("0", 0, 0),
        ("1e99", i64::MAX, i64::MAX),
    ] {
        assert_eq!(
            (q(text).value(), q(text).milli_value()),
            (value, milli),
            "{text}"
        );
    }
}

#[test]
fn json_may_hold_strings_or_numbers() {
    let read: Vec<Quantity> = serde_json::from_str(r#"[" 1Gi", 2, 0.1, null]"#).unwrap();
    assert_eq!(
        serde_json::to_string(&read).unwrap(),
        r#"["1Gi","2","100m","0"]"#
    );
    assert!(serde_json::from_str::<Quantity>("true").is_err());
}

proptest! {
    #[test]
    fn printing_keeps_the_value(text in "-?[0-9]{1,25}([.][0-9]{0,25})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,9})?") {
        prop_assert_eq!(q(&q(&text).to_string()), q(&text));
    }

    #[test]
    fn arithmetic_agrees_with_integers(a: i32, b: i32, n: i16) {
        let sum = (q(&format!("{a}Ki")) - q(&format!("{b}m"))) * (n / 64).into();
        prop_assert_eq!(sum.milli_value(), (i64::from(a) * 1_024_000 - i64::from(b)) * i64::from(n / 64));
    }

    #[test]
    fn no_text_panics(text in "[-+.0-9eEKié]{0,12}", n: i64) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert!(!(-(quantity * n) - quantity).to_string().is_empty());
        }
    }
}
