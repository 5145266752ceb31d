//! The private state in which Go's parser leaves a quantity, which its dump shows.

/// The dump of a quantity as the API server spells it: an integer and a suffix.
pub fn dump(text: &str) -> Option<String> {
    let (digits, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let number = digits.parse::<u128>().ok()?;
    let length = i32::try_from(digits.len()).ok()?;
    let position = |suffixes: &[&str]| {
        suffixes
            .iter()
            .position(|known| *known == suffix)
            .map(|at| at as i32)
    };

    // Whether the amount fits an integer with a scale is judged by its digits. Only some spellings are kept.
    let (format, value, scale, fits, keeps_text) =
        match position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            Some(at) => {
                let value = number
                    .checked_mul(1 << (10 * (at + 1)))?
                    .min(i64::MAX as u128);
                (
                    "BinarySI",
                    value,
                    0,
                    length + 3 * (at + 1) <= 14,
                    number % 8 != 0,
                )
            }
            None => {
                let (format, scale) =
                    match position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
                        Some(at) => ("DecimalSI", 3 * at - 9),
                        None => (
                            "DecimalExponent",
                            suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
                        ),
                    };
                (
                    format,
                    number,
                    scale,
                    length <= 18,
                    text == "0" || (scale % 3 == 0 && number % 1000 != 0),
                )
            }
        };
    let (value, scale, decimal, text) = if fits {
        (
            value,
            scale,
            "<nil>".to_owned(),
            if keeps_text { text } else { "" },
        )
    } else {
        let nanos =
            value.checked_mul(10_u128.checked_pow(u32::try_from(scale.checked_add(9)?).ok()?)?)?;
        let words = if nanos >> 64 == 0 {
            nanos.to_string()
        } else {
            format!("{} {}", nanos as u64, nanos >> 64)
        };
        (
            0,
            0,
            format!(
                "{{unscaled:(big.Int){{neg:(bool)false abs:(big.nat)[{words}]}} scale:(inf.Scale)9}}"
            ),
            "",
        )
    };
    Some(format!(
        "{{i:(resource.int64Amount){{value:(int64){value} scale:(resource.Scale){scale}}} \
         d:(resource.infDecAmount){{Dec:(*inf.Dec){decimal}}} s:(string){text} Format:(resource.Format){format}}}"
    ))
}
