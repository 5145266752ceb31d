//! Kubernetes' quantities (`100m`, `1.5Gi`, `12e6`), with exact arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::{Sum, repeat};
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const UNIT: i128 = 1_000_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The family of suffixes that a [`Quantity`] is printed with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Powers of 1000: `100m`, `12M`.
    #[default]
    DecimalSi,
    /// Powers of 1024: `12Mi`.
    BinarySi,
    /// An exponent: `12e6`.
    DecimalExponent,
}

/// An amount of a resource, exact to 10⁻⁹ as in Kubernetes. It saturates at about ±1.7·10²⁹.
///
/// Quantities compare by value, whatever their format. A sum keeps the format of its left side
/// unless that is zero.
///
/// ```
/// # use trimtab_api::quantity::Quantity;
/// let a: Quantity = "1Gi".parse()?;
/// let b: Quantity = "536870912".parse()?;
/// assert_eq!((a + b).to_string(), "1536Mi");
/// # Ok::<(), trimtab_api::quantity::ParseQuantityError>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    // An `i128` would pad the struct from 17 bytes to 32.
    nanos: [u8; 16],
    format: Format,
}

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a quantity: expected a number and an optional suffix, such as 100m, 1.5Gi or 12e6"
)]
pub struct ParseQuantityError(String);

impl Quantity {
    /// Nothing. Adding to it takes the other side's format.
    pub const ZERO: Self = Self::from_nanos(0, Format::DecimalSi);

    /// A whole number of units.
    pub const fn new(value: i64, format: Format) -> Self {
        Self::from_nanos(value as i128 * UNIT, format)
    }

    /// A number of thousandths of a unit.
    pub const fn from_milli(milli: i64, format: Format) -> Self {
        Self::from_nanos(milli as i128 * 1_000_000, format)
    }

    const fn from_nanos(nanos: i128, format: Format) -> Self {
        Self {
            nanos: nanos.to_le_bytes(),
            format,
        }
    }

    const fn nanos(self) -> i128 {
        i128::from_le_bytes(self.nanos)
    }

    /// The format that it is printed in, where its value allows.
    pub const fn format(self) -> Format {
        self.format
    }

    /// Whether it is zero.
    pub const fn is_zero(self) -> bool {
        self.nanos() == 0
    }

    /// Whole units, rounded away from zero. Saturates.
    pub fn value(self) -> i64 {
        self.in_steps_of(UNIT)
    }

    /// Thousandths of a unit, rounded away from zero. Saturates.
    pub fn milli_value(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    /// The value as a float, which may lose precision.
    pub fn to_f64(self) -> f64 {
        self.nanos() as f64 / 1e9
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.nanos() / step + (self.nanos() % step).signum();
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

/// A suffix's format, power of ten and power of two.
fn suffix(text: &str) -> Option<(Format, i64, usize)> {
    if let Some(at) = DECIMAL_SUFFIXES.iter().position(|s| *s == text) {
        Some((Format::DecimalSi, at as i64 * 3 - 9, 0))
    } else if let Some(at) = BINARY_SUFFIXES.iter().position(|s| *s == text) {
        Some((Format::BinarySi, 0, at * 10))
    } else {
        // Kubernetes reads 64 bits of exponent and keeps the low 32.
        let exponent = text.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32;
        Some((Format::DecimalExponent, exponent.into(), 0))
    }
}

/// `whole.fraction × 10^tens × 2^twos`, rounded up, however many digits there are.
fn scale(whole: &str, fraction: &str, tens: i64, twos: usize) -> i128 {
    let digits = || {
        whole
            .bytes()
            .chain(fraction.bytes())
            .map(|digit| i128::from(digit - b'0'))
    };
    let count = whole.len() + fraction.len();
    // Forty zeros saturate anything but zero.
    let point = (whole.len() as i64 + tens).clamp(0, count as i64 + 40) as usize;
    let above = digits()
        .chain(repeat(0))
        .take(point)
        .fold(0i128, |sum, d| sum.saturating_mul(10).saturating_add(d));
    // The digits below the point are multiplied from the lowest up, as by hand.
    let mut carry = 0;
    let mut inexact = false;
    for digit in digits().rev().take(count.saturating_sub(point)) {
        let product = (digit << twos) + carry;
        carry = product / 10;
        inexact |= product % 10 != 0;
    }
    above
        .saturating_mul(1 << twos)
        .saturating_add(carry + i128::from(inexact))
}

pub(crate) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (mut format, tens, twos) = suffix(rest)
            .filter(|_| !text.is_empty())
            .ok_or_else(|| ParseQuantityError(text.to_owned()))?;
        let mut nanos = scale(whole, fraction, tens + 9, twos);
        if format == Format::BinarySi {
            nanos = nanos.min(i128::from(i64::MAX) * UNIT);
            if (1..UNIT).contains(&nanos) {
                format = Format::DecimalSi;
            }
        }
        Ok(Self::from_nanos(
            if text.starts_with('-') { -nanos } else { nanos },
            format,
        ))
    }
}

/// Divides by `base` while that is exact, at most `limit` times, and says how often.
fn reduce(mut number: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut times = 0;
    while times < limit && number % base == 0 {
        number /= base;
        times += 1;
    }
    (number, times)
}

/// The canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.nanos();
        match self.format {
            _ if nanos == 0 => f.write_str("0"),
            Format::BinarySi if nanos % UNIT == 0 && (nanos / UNIT).abs() >= 1024 => {
                let (number, at) = reduce(nanos / UNIT, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{number}{}", BINARY_SUFFIXES[at])
            }
            Format::DecimalExponent => match reduce(nanos, 1000, usize::MAX) {
                (number, 3) => write!(f, "{number}"),
                (number, at) => write!(f, "{number}e{}", at as i64 * 3 - 9),
            },
            _ => {
                let (number, at) = reduce(nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{number}{}", DECIMAL_SUFFIXES[at])
            }
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos().cmp(&other.nanos())
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let format = if self.is_zero() {
            other.format
        } else {
            self.format
        };
        Self::from_nanos(self.nanos().saturating_add(other.nanos()), format)
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from_nanos(self.nanos().saturating_neg(), self.format)
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self::from_nanos(self.nanos().saturating_mul(factor.into()), self.format)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.trim().parse().map_err(de::Error::custom),
            serde_json::Value::Number(number) => {
                match number.as_f64().filter(|_| number.is_f64()) {
                    Some(float) => float.to_string().parse().map_err(de::Error::custom),
                    None => number.to_string().parse().map_err(de::Error::custom),
                }
            }
            serde_json::Value::Null => Ok(Self::ZERO),
            _ => Err(de::Error::invalid_type(
                de::Unexpected::Other("another type"),
                &"a quantity, as a string or a number",
            )),
        }
    }
}

#[cfg(test)]
mod tests;
