//! What a process costs, from Linux's /proc.

use anyhow::{Context, Result};

#[derive(Debug, PartialEq)]
pub struct Usage {
    /// User and system time of all its threads, in seconds.
    pub cpu: f64,
    /// The kernel samples which of the two it is, so these are only as fine as a clock tick.
    user_ticks: f64,
    system_ticks: f64,
    /// Resident memory, in MiB.
    pub memory: f64,
    pub peak_memory: f64,
    /// The resident memory that no other process can share, as they can the program's code.
    pub private_memory: f64,
}

impl Usage {
    /// User time, as a percentage of the CPU used since `before`.
    pub fn user_percent_since(&self, before: &Self) -> f64 {
        let user = self.user_ticks - before.user_ticks;
        let system = self.system_ticks - before.system_ticks;
        100.0 * user / (user + system).max(1.0)
    }
}

pub fn of(pid: u32) -> Result<Usage> {
    let read = |file| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}"))
            .context("the benchmark needs Linux's /proc")
    };
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    parse(&read("stat")?, &read("status")?, ticks, cpu_of_threads(pid))
        .with_context(|| format!("process {pid} has ended"))
}

/// The seconds that the threads which still run have used, to the nanosecond.
pub fn cpu_of_threads(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"));
    let nanoseconds = threads.into_iter().flatten().filter_map(|thread| {
        let text = std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        text.split_whitespace().next()?.parse::<f64>().ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}

fn parse(stat: &str, status: &str, ticks_per_second: f64, cpu_of_threads: f64) -> Option<Usage> {
    // The program's name comes in brackets and may hold anything.
    let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let user_ticks: f64 = times.next()?.parse().ok()?;
    let system_ticks: f64 = times.next()?.parse().ok()?;
    let mebibytes = |key| {
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?;
        Some(kibibytes.parse::<f64>().ok()? / 1024.0)
    };
    Some(Usage {
        // The ticks are rounded down, and the threads lack those that have ended. Neither is too
        // high, so the higher is the nearer.
        cpu: cpu_of_threads.max((user_ticks + system_ticks) / ticks_per_second),
        user_ticks,
        system_ticks,
        memory: mebibytes("VmRSS:")?,
        peak_memory: mebibytes("VmHWM:")?,
        private_memory: mebibytes("RssAnon:")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAT: &str = "42 (a (b) c) S 1 42 42 0 -1 4194560 900 0 0 0 150 50 7 7 20 0 9 0";
    const STATUS: &str = "VmHWM:\t  4096 kB\nVmRSS:\t  1024 kB\nRssAnon:\t  512 kB\n";

    #[test]
    fn threads_that_have_ended_still_count() {
        assert_eq!(
            parse(STAT, STATUS, 100.0, 1.2),
            Some(Usage {
                cpu: 2.0,
                user_ticks: 150.0,
                system_ticks: 50.0,
                memory: 1.0,
                peak_memory: 4.0,
                private_memory: 0.5,
            })
        );
    }

    #[test]
    fn cpu_is_finer_than_a_tick_while_all_threads_run() {
        assert_eq!(parse(STAT, STATUS, 100.0, 2.013).unwrap().cpu, 2.013);
    }
}
