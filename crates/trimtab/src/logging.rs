//! Logs on stderr, in the text and JSON shapes of Kubernetes' components.

use std::{
    fmt::{Debug, Write as _},
    io::Write as _,
};

use jiff::Timestamp;
use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{
    filter::Targets,
    layer::{Context, Layer, SubscriberExt},
    registry::LookupSpan,
};
use trimtab_runtime::internal::BackgroundStderr;

use crate::flags::{LogFormat, Logging};

/// Sends this process's logs to stderr. Only the first call has an effect.
pub fn init(logging: &Logging) {
    BackgroundStderr::log_panics();
    let write = |line: &str| drop(BackgroundStderr.write_all(line.as_bytes()));
    let _ = tracing::subscriber::set_global_default(subscriber(logging, write));
}

fn subscriber(
    logging: &Logging,
    write: impl Fn(&str) + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let own = match logging.v {
        0..=1 => Level::INFO,
        2..=4 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Dependencies stay at warnings whatever the level: their debug lines may hold requests'
    // headers.
    let filter = Targets::new()
        .with_default(Level::WARN)
        .with_target("trimtab", own);
    tracing_subscriber::registry()
        .with(Lines {
            format: logging.format,
            write,
        })
        .with(filter)
}

struct Lines<W> {
    format: LogFormat,
    write: W,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, W: Fn(&str) + 'static> Layer<S> for Lines<W> {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        if let Some(span) = context.span(id) {
            let mut fields = Fields::default();
            attributes.record(&mut fields);
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        // The event inherits the fields of its spans. Inner ones win.
        if let Some(scope) = context.event_scope(event) {
            for span in scope.from_root() {
                if let Some(inherited) = span.extensions().get::<Fields>() {
                    for (key, value) in &inherited.pairs {
                        fields.set(key, value.clone());
                    }
                }
            }
        }
        event.record(&mut fields);
        let meta = event.metadata();
        let file = meta
            .file()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or(meta.target());
        let caller = format!("{file}:{}", meta.line().unwrap_or(0));
        let now = Timestamp::now();
        let line = line(self.format, now, *meta.level(), &caller, fields);
        (self.write)(&line);
    }
}

#[derive(Default)]
struct Fields {
    message: Value,
    pairs: Vec<(&'static str, Value)>,
}

impl Fields {
    fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        let key = if key == "error" { "err" } else { key };
        if key == "message" {
            self.message = value.into();
        } else {
            self.pairs.retain(|(known, _)| *known != key);
            self.pairs.push((key, value.into()));
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }
}

fn line(
    format: LogFormat,
    now: Timestamp,
    level: Level,
    caller: &str,
    mut fields: Fields,
) -> String {
    if fields.message.is_null() {
        fields.message = "".into();
    }
    let line = match format {
        LogFormat::Text => text_line(now, level, caller, fields),
        LogFormat::Json => json_line(now, level, caller, fields),
    };
    crate::text::escaped(&line) + "\n"
}

fn text_line(now: Timestamp, level: Level, caller: &str, fields: Fields) -> String {
    let severity = match level {
        Level::ERROR => 'E',
        Level::WARN => 'W',
        _ => 'I',
    };
    let time = now.strftime("%m%d %H:%M:%S%.6f");
    let pid = std::process::id();
    let mut line = format!("{severity}{time} {pid:7} {caller}] {}", fields.message);
    for (key, value) in fields.pairs {
        let _ = write!(line, " {key}={value}");
    }
    line
}

fn json_line(now: Timestamp, level: Level, caller: &str, fields: Fields) -> String {
    let milliseconds = now.as_microsecond() as f64 / 1000.0;
    let mut pairs = vec![
        ("ts", milliseconds.into()),
        ("caller", caller.into()),
        ("msg", fields.message),
    ];
    match level {
        // Upstream marks an error by leaving out `v`.
        Level::ERROR => {}
        Level::WARN | Level::INFO => pairs.push(("v", 0.into())),
        Level::DEBUG => pairs.push(("v", 2.into())),
        Level::TRACE => pairs.push(("v", 5.into())),
    }
    pairs.extend(fields.pairs);
    let members: Vec<_> = pairs
        .into_iter()
        .map(|(key, value)| format!("{}:{value}", Value::from(key)))
        .collect();
    format!("{{{}}}", members.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(v: u32, format: LogFormat) -> Vec<String> {
        let (lines, received) = std::sync::mpsc::channel();
        let write = move |line: &str| lines.send(line.to_owned()).expect("a receiver");
        tracing::subscriber::with_default(subscriber(&Logging { v, format }, write), || {
            let _span = tracing::info_span!("sync", controller = "job").entered();
            tracing::error!(error = %"a\nb\u{1b}\u{9b}", count = 2, "Failed");
            tracing::info!("Info");
            tracing::debug!("Debug");
            tracing::trace!("Trace");
            tracing::info!(target: "hyper", "Chatter");
            tracing::warn!(target: "hyper", "Warning");
        });
        received.try_iter().collect()
    }

    #[test]
    fn verbosity_opens_up_only_our_own_crates() {
        assert_eq!(
            [0, 1, 2, 4, 5].map(|v| logged(v, LogFormat::Text).len()),
            [3, 3, 4, 4, 5]
        );
    }

    #[test]
    fn text_has_the_shape_of_klog_with_control_characters_escaped() {
        let now = "2025-01-02T03:04:05.06Z".parse().unwrap();
        let empty = line(
            LogFormat::Text,
            now,
            Level::WARN,
            "a.rs:1",
            Fields::default(),
        );
        assert_eq!(
            empty,
            format!(
                "W0102 03:04:05.060000 {:7} a.rs:1] \"\"\n",
                std::process::id()
            )
        );
        let first = &logged(0, LogFormat::Text)[0];
        assert!(
            first
                .ends_with("] \"Failed\" controller=\"job\" err=\"a\\nb\\u001b\\u009b\" count=2\n"),
            "{first}"
        );
    }

    #[test]
    fn json_has_the_keys_of_upstream() {
        let lines: Vec<Value> = logged(2, LogFormat::Json)
            .iter()
            .map(|l| serde_json::from_str(l).unwrap())
            .collect();
        assert_eq!(
            [&lines[0]["msg"], &lines[0]["err"]],
            ["Failed", "a\nb\u{1b}\u{9b}"]
        );
        assert!(lines[0].get("v").is_none() && lines[0]["ts"].as_f64().unwrap() > 1e12);
        assert_eq!([&lines[1]["v"], &lines[2]["v"]], [0, 2]);
    }
}
