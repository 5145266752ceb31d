//! The `process_*` metrics, where there is a `/proc`.

use std::fs;

use super::filter::is_disabled;

/// In the order of their values in [`render`].
pub(super) const NAMES: [&str; 6] = [
    "process_cpu_seconds_total",
    "process_resident_memory_bytes",
    "process_virtual_memory_bytes",
    "process_start_time_seconds",
    "process_open_fds",
    "process_max_fds",
];

/// Those whose names are `wanted`.
pub(super) fn render(wanted: fn(&str) -> bool) -> String {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // The name in the second field may hold anything. The third field follows its closing bracket.
    let fields: Vec<&str> = stat
        .rsplit_once(')')
        .map(|(_, rest)| rest.split_whitespace().collect())
        .unwrap_or_default();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    let boot = fs::read_to_string("/proc/stat").unwrap_or_default();
    let boot = boot
        .lines()
        .find_map(|line| line.strip_prefix("btime ")?.parse::<f64>().ok());
    let open_files = fs::read_dir("/proc/self/fd")
        .ok()
        .map(|files| files.count() as f64);
    let file_limit = rustix::process::getrlimit(rustix::process::Resource::Nofile)
        .current
        .map(|limit| limit as f64);
    let metrics = [
        (
            "User and system CPU time.",
            field(14).zip(field(15)).map(|(a, b)| (a + b) / ticks),
        ),
        (
            "Resident memory.",
            field(24).map(|pages| pages * rustix::param::page_size() as f64),
        ),
        ("Virtual memory.", field(23)),
        (
            "The start, in Unix time.",
            boot.zip(field(22)).map(|(boot, at)| boot + at / ticks),
        ),
        ("Open file descriptors.", open_files),
        ("The limit on open file descriptors.", file_limit),
    ];
    let show = |(name, (help, value)): (&str, (&str, Option<f64>))| {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let value = value.filter(|_| wanted(name) && !is_disabled(name))?;
        Some(format!(
            "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n"
        ))
    };
    NAMES.into_iter().zip(metrics).filter_map(show).collect()
}
