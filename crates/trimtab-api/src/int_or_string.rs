use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{DecodeError, Str, message};

message! {
    /// A number or a text, such as `maxSurge` or `targetPort`.
    #[derive(Eq, Hash)]
    pub struct IntOrString {
        1 => is_text: bool,
        2 => number: i32,
        3 => text: Str,
    }
}

impl IntOrString {
    /// The number, if it is one.
    pub fn as_int(&self) -> Option<i32> {
        (!self.is_text).then_some(self.number)
    }

    /// The text, if it is one.
    pub fn as_text(&self) -> Option<&Str> {
        self.is_text.then_some(&self.text)
    }

    /// The number, or the percentage of `total` rounded up.
    pub fn scaled_up(&self, total: i32) -> Result<i32, DecodeError> {
        self.scaled(total, 99)
    }

    /// The number, or the percentage of `total` rounded down.
    pub fn scaled_down(&self, total: i32) -> Result<i32, DecodeError> {
        self.scaled(total, 0)
    }

    fn scaled(&self, total: i32, rounding: i64) -> Result<i32, DecodeError> {
        let Some(text) = self.as_text() else {
            return Ok(self.number);
        };
        let Some(Ok(percent)) = text.strip_suffix('%').map(str::parse::<i64>) else {
            return Err(DecodeError::new(format!(
                "{text:?} is neither a number nor a percentage"
            )));
        };
        let scaled = percent
            .saturating_mul(total.into())
            .saturating_add(rounding)
            .div_euclid(100);
        Ok(scaled.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }
}

impl From<i32> for IntOrString {
    fn from(number: i32) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }
}

impl From<&str> for IntOrString {
    fn from(text: &str) -> Self {
        Self {
            is_text: true,
            number: 0,
            text: text.into(),
        }
    }
}

/// Null reads as 0.
impl<'de> Deserialize<'de> for IntOrString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = match Value::deserialize(deserializer)? {
            Value::Null => Some(Self::default()),
            Value::String(text) => Some(text.as_str().into()),
            other => i32::deserialize(other).ok().map(Self::from),
        };
        let found = de::Unexpected::Other("another type");
        value.ok_or_else(|| de::Error::invalid_type(found, &"a 32-bit integer or a string"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_as_asked_and_never_overflow() {
        for (text, total, down, up) in [
            ("25%", 10, 2, 3),
            ("25%", 4, 1, 1),
            ("0%", 9, 0, 0),
            ("99999999999%", 9, i32::MAX, i32::MAX),
        ] {
            let value = IntOrString::from(text);
            assert_eq!(
                (value.scaled_down(total), value.scaled_up(total)),
                (Ok(down), Ok(up)),
                "{text} of {total}"
            );
        }
        assert_eq!(IntOrString::from(3).scaled_up(100), Ok(3));
        assert!(IntOrString::from("3").scaled_up(100).is_err());
    }
}
