//! The private state in which upstream's parser leaves a quantity, which its dump shows.

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10^-9, in steps of 10^3.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A quantity of `value` times 10 to the power of `scale`.
struct Parsed {
    format: &'static str,
    value: u128,
    scale: i32,
    /// Whether it is held as an integer with a scale, and not as a big decimal. The parser judges
    /// that by the number of digits.
    fits: bool,
    /// Whether the parser keeps the text, as it does for those that it takes to be canonical.
    keeps_text: bool,
}

/// The dump of a quantity as the API server spells it: an integer and a suffix.
pub fn dump(text: &str) -> Option<String> {
    let parsed = parse(text)?;
    let mut integer = "{value:(int64)0 scale:(resource.Scale)0}".to_owned();
    let mut decimal = "<nil>".to_owned();
    if parsed.fits {
        let Parsed { value, scale, .. } = parsed;
        integer = format!("{{value:(int64){value} scale:(resource.Scale){scale}}}");
    } else {
        decimal = dump_decimal(&parsed)?;
    }
    let text = if parsed.fits && parsed.keeps_text {
        text
    } else {
        ""
    };
    Some(format!(
        "{{i:(resource.int64Amount){integer} d:(resource.infDecAmount){{Dec:(*inf.Dec){decimal}}} \
         s:(string){text} Format:(resource.Format){}}}",
        parsed.format
    ))
}

fn parse(text: &str) -> Option<Parsed> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, suffix) = text.split_at(length);
    let number = digits.parse::<u128>().ok()?;

    if let Some(position) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        let power = position + 1;
        return Some(Parsed {
            format: "BinarySI",
            value: number.checked_mul(1 << (10 * power))?.min(i64::MAX as u128),
            scale: 0,
            fits: length + 3 * power <= 14,
            keeps_text: number % 8 != 0,
        });
    }
    let (format, scale) = match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        Some(position) => ("DecimalSI", 3 * position as i32 - 9),
        None => {
            let exponent = suffix.strip_prefix(['e', 'E'])?;
            ("DecimalExponent", exponent.parse().ok()?)
        }
    };
    Some(Parsed {
        format,
        value: number,
        scale,
        fits: length <= 18,
        keeps_text: text == "0" || (scale % 3 == 0 && number % 1000 != 0),
    })
}

/// A big decimal counts nanos, in 64-bit words with the lowest first.
fn dump_decimal(parsed: &Parsed) -> Option<String> {
    let exponent = u32::try_from(parsed.scale.checked_add(9)?).ok()?;
    let nanos = parsed.value.checked_mul(10_u128.checked_pow(exponent)?)?;
    let words = match nanos >> 64 {
        0 => nanos.to_string(),
        high => format!("{} {high}", nanos as u64),
    };
    Some(format!(
        "{{unscaled:(big.Int){{neg:(bool)false abs:(big.nat)[{words}]}} scale:(inf.Scale)9}}"
    ))
}
