//! Chooses the form of `/flagz` or `/statusz` by a request's `Accept` header.

/// The API group of the structured forms.
pub const GROUP: &str = "config.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    /// An object of this API version.
    Json(&'static str),
    Yaml(&'static str),
}

/// The form that the client likes best. A structured one has to be asked for in full, as in
/// `application/json;g=config.k8s.io;v=v1beta1;as=Flagz`.
pub fn choose(header: &str, kind: &str, versions: &[&'static str]) -> Option<Form> {
    if header.trim().is_empty() {
        return Some(Form::Text);
    }
    let offers = header.split(',');
    let offers = offers.filter_map(|clause| offer(clause, kind, versions));
    let best = offers.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map(|(_, form)| form)
}

/// The form that one clause asks for, after its rank: its weight, and whether it has no wildcard.
fn offer(clause: &str, kind: &str, versions: &[&'static str]) -> Option<((f32, bool), Form)> {
    let parameter = |name: &str| {
        let mut pairs = clause.split(';').filter_map(|it| it.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
        Some(value.trim())
    };
    let version = || {
        let is_ours = parameter("g") == Some(GROUP) && parameter("as") == Some(kind);
        let asked = parameter("v").filter(|_| is_ours)?;
        versions.iter().copied().find(|version| *version == asked)
    };
    let media_type = clause.split(';').next()?.trim();
    let form = match (media_type, parameter("as")) {
        ("text/plain" | "text/*" | "*/*" | "*", None) => Form::Text,
        ("application/json" | "application/*" | "*/*", _) => Form::Json(version()?),
        ("application/yaml", _) => Form::Yaml(version()?),
        _ => return None,
    };
    let weight = parameter("q").map_or(Ok(1.0), str::parse::<f32>).ok()?;
    Some(((weight, !media_type.contains('*')), form))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_structured_form_needs_its_group_version_and_kind() {
        let json = Some(Form::Json("v1beta1"));
        for (header, expected) in [
            ("", Some(Form::Text)),
            ("text/html, */*;q=0.8", Some(Form::Text)),
            ("text/plain; charset=utf-8", Some(Form::Text)),
            ("application/json", None),
            ("application/json;FULL", json),
            ("*/*, application/json;FULL", json),
            ("text/plain;q=0.5, application/json;FULL", json),
            ("application/json;FULL;q=0.1, text/plain", Some(Form::Text)),
            ("application/yaml;FULL", Some(Form::Yaml("v1beta1"))),
            ("application/json;g=config.k8s.io;v=v1;as=Flagz", None),
            ("application/json;g=config.k8s.io;v=v1beta1;as=Other", None),
            ("text/plain;FULL", None),
            (";;=,", None),
        ] {
            let header = header.replace("FULL", "as=Flagz; v=v1beta1;g=config.k8s.io");
            assert_eq!(choose(&header, "Flagz", &["v1beta1"]), expected, "{header}");
        }
    }
}
