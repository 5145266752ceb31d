//! What a process costs, from Linux's /proc.

use anyhow::{Context, Result};

#[derive(Debug, PartialEq)]
pub struct Usage {
    /// User and system time of all its threads, in seconds.
    pub cpu: f64,
    /// Resident memory, in MiB.
    pub memory: f64,
    pub peak_memory: f64,
}

pub fn of(pid: u32) -> Result<Usage> {
    let read = |file| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}"))
            .context("the benchmark needs Linux's /proc")
    };
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    parse(&read("stat")?, &read("status")?, ticks)
        .with_context(|| format!("process {pid} has ended"))
}

fn parse(stat: &str, status: &str, ticks_per_second: f64) -> Option<Usage> {
    // The program's name comes in brackets and may hold anything.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: f64 = times
        .map(|ticks| ticks.parse::<f64>().ok())
        .sum::<Option<_>>()?;
    let mebibytes = |key| {
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?;
        Some(kibibytes.parse::<f64>().ok()? / 1024.0)
    };
    Some(Usage {
        cpu: ticks / ticks_per_second,
        memory: mebibytes("VmRSS:")?,
        peak_memory: mebibytes("VmHWM:")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_and_system_time_add_up() {
        let stat = "42 (a (b) c) S 1 42 42 0 -1 4194560 900 0 0 0 150 50 7 7 20 0 9 0";
        let usage = parse(stat, "VmHWM:\t  4096 kB\nVmRSS:\t  1024 kB\n", 100.0);
        assert_eq!(
            usage,
            Some(Usage {
                cpu: 2.0,
                memory: 1.0,
                peak_memory: 4.0
            })
        );
    }
}
