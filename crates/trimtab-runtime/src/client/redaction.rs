//! The server refuses a patch that does not decode by quoting it, or the whole patched object. An
//! error ends up in the log, so that of a Secret must lose the quotation.

use trimtab_api::{Kind, status::Status};

use crate::Error;

/// The error of a write, without a Secret's data.
pub(super) fn without_secret_data(kind: &Kind, error: Error) -> Error {
    let is_secret = kind.group().is_empty() && kind.plural() == "secrets";
    let Some(status) = error.status().filter(|_| is_secret) else {
        return error;
    };
    let mut status = Status::clone(status);
    let causes = status.details.causes.iter_mut();
    for cause in causes.filter(|it| it.field == "patch" && !it.message.is_empty()) {
        let detail = after_quotation(&cause.message).unwrap_or_default();
        let redacted = format!("Invalid value: (withheld){detail}");
        status.message = status.message.replace(&cause.message, &redacted);
        cause.message = redacted;
    }
    status.into()
}

/// What follows the value in `Invalid value: "…": why`.
fn after_quotation(message: &str) -> Option<&str> {
    let mut characters = message.strip_prefix("Invalid value: \"")?.chars();
    loop {
        match characters.next()? {
            '"' => return Some(characters.as_str()),
            '\\' => characters.next()?,
            _ => continue,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_the_quotation_is_kept_whatever_its_form() {
        for (message, expected) in [
            (r#"Invalid value: "a": no "b""#, Some(r#": no "b""#)),
            (r#"Invalid value: "{\"a\": \"b\\\"}": no"#, Some(": no")),
            (r#"Invalid value: "a\\": no"#, Some(": no")),
            (r#"Invalid value: "cut off\"#, None),
            (r#"Invalid value: {"a": "b"}: no"#, None),
        ] {
            assert_eq!(after_quotation(message), expected, "{message}");
        }
    }
}
