//! `--disabled-metrics`, `--allow-metric-labels` and `--allow-metric-labels-manifest`.

use std::path::PathBuf;

use trimtab_runtime::internal::MetricFilter;

use super::{FlagError, Values, invalid, values::csv};

const LABELS: &str = "allow-metric-labels";
const MANIFEST: &str = "allow-metric-labels-manifest";

/// Which metrics and label values to expose.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metrics {
    /// What the command line itself says.
    pub filter: MetricFilter,
    /// A file with more entries for [`allow`](Self::allow).
    pub manifest: Option<PathBuf>,
}

impl Metrics {
    pub(super) fn new(values: &Values, notes: &mut Vec<String>) -> Result<Self, FlagError> {
        let mut metrics = Self {
            filter: MetricFilter::default(),
            manifest: values.path(MANIFEST),
        };
        metrics.filter.disabled = values.list("disabled-metrics").to_vec();
        for text in values.list(LABELS) {
            for entry in entries(text) {
                let (key, allowed) = entry.split_once('=').unwrap_or_default();
                if !metrics.allow(key, allowed) {
                    let problem = format!(
                        "{entry:?} is not METRIC,LABEL=VALUE,VALUE; to give several, repeat the flag"
                    );
                    return Err(invalid(LABELS, problem));
                }
            }
        }
        if !metrics.filter.allowed.is_empty() && metrics.manifest.take().is_some() {
            notes.push(format!(
                "--{MANIFEST} has no effect: --{LABELS} replaces it"
            ));
        }
        Ok(metrics)
    }

    /// Lets the label that `key` names, as `METRIC,LABEL`, have only these comma-separated values.
    /// Says whether the key has that form.
    #[must_use]
    pub fn allow(&mut self, key: &str, values: &str) -> bool {
        let is_name = |name: &str| {
            let fits = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | ':');
            !name.is_empty() && name.chars().all(fits)
        };
        match key.split_once(',') {
            Some((metric, label)) if is_name(metric) && is_name(label) => {
                let labels = self.filter.allowed.entry(metric.to_owned()).or_default();
                labels.insert(label.into(), values.split(',').map(Into::into).collect());
                true
            }
            _ => false,
        }
    }
}

/// As for upstream, text with several `=` is a CSV record, and any other is one entry.
fn entries(text: &str) -> Vec<String> {
    match csv(text) {
        Some(entries) if text.matches('=').count() > 1 => entries,
        _ => vec![text.trim_matches('"').to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::flags::{Parsed, parse};

    fn allowed(uses: &[&str]) -> Result<serde_json::Value, String> {
        let flag = |text| format!("--allow-metric-labels={text}");
        match parse(&uses.iter().map(flag).collect::<Vec<_>>()) {
            Ok(Parsed::Run(settings)) => Ok(json!(settings.metrics.filter.allowed)),
            Ok(other) => panic!("{other:?}"),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn label_values_are_given_by_repeating_the_flag_or_as_quoted_entries() {
        let expected = json!({"a_total": {"x": ["1", "2"], "y": ["3"]}});
        assert_eq!(
            allowed(&["a_total,x=1,2", "a_total,y=3"]).unwrap(),
            expected
        );
        let quoted = r#""a_total,x=1,2","a_total,y=3""#;
        assert_eq!(allowed(&[quoted]).unwrap(), expected);

        for bad in ["a_total", "a_total=1", "a,x,y=1", "a,x=1,b,y=2", "a, x=1"] {
            let error = allowed(&[bad]).unwrap_err();
            assert!(error.contains("is not METRIC,LABEL=VALUE"), "{error}");
        }
    }
}
