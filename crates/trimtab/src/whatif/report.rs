//! The forecast in a few lines. Objects of one kind with one reason share a line.

use super::{
    forecast::{Entry, Forecast, Weight},
    kinds::CLAIM,
    objects::Id,
};
use crate::text::counted;

/// The most names in a line, and the most lines under a heading but that of claims and volumes.
const NAMES: usize = 3;
const LINES: usize = 20;

pub fn lines(forecast: &Forecast) -> Vec<String> {
    let of_weight =
        |entries: &[Entry], weight| grouped(entries.iter().filter(|entry| entry.weight == weight));
    let restarts = forecast
        .restarts
        .iter()
        .map(|it| format!("{} of {}: {}", counted(it.pods, "pod"), it.workload, it.why));
    let mut services: Vec<_> = forecast.endpoints.iter().collect();
    services.sort_by_key(|it| (it.fewest >= it.before, it.fewest));
    let endpoints = services.into_iter().map(|it| {
        let counts = format!("{} now, {} at the fewest", it.before, it.fewest);
        format!("{}: {counts}, {} in the end", it.service, it.after)
    });
    // A restart names the changed field itself.
    let mut changed = forecast.changed.entries();
    changed.retain(|entry| forecast.restarts.iter().all(|it| it.workload != entry.id));

    let mut lines = Vec::new();
    for (heading, most, mut section) in [
        (
            "Claims and volumes deleted",
            usize::MAX,
            of_weight(&forecast.deleted, Weight::Data),
        ),
        (
            "Deleted",
            LINES,
            of_weight(&forecast.deleted, Weight::Ordinary),
        ),
        ("Restarted", LINES, restarts.collect()),
        (
            "Created",
            LINES,
            of_weight(&forecast.created, Weight::Ordinary),
        ),
        ("Changed", LINES, grouped(&changed)),
        ("Ready endpoints", LINES, endpoints.collect()),
        ("Stuck", LINES, grouped(&forecast.stuck.entries())),
        (
            "Not evaluated",
            LINES,
            grouped(&forecast.not_evaluated.entries()),
        ),
        ("Notes", LINES, grouped(&forecast.notes.entries())),
    ] {
        if section.len() > most {
            let more = section.split_off(most).len();
            section.push(format!("and {more} more, which -o json lists"));
        }
        if !section.is_empty() {
            lines.push(format!("{heading}:"));
            lines.extend(section.into_iter().map(|line| format!("  {line}")));
        }
    }
    if forecast.exit_status() == 0 {
        let verdict = if lines.is_empty() {
            "Nothing changes."
        } else if forecast.deleted.iter().any(|it| it.id.kind == CLAIM.name()) {
            "Only ephemeral volumes are lost, and nothing gets stuck."
        } else {
            "No claim or volume is lost, and nothing gets stuck."
        };
        lines.push(verdict.into());
    }
    lines
}

fn grouped<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<String> {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for entry in entries {
        // Whole kinds that could not be read share a line, too.
        let Id {
            kind,
            namespace,
            name,
        } = &entry.id;
        let family = if name.is_empty() {
            (None, namespace.as_str())
        } else {
            (Some(kind), "")
        };
        let place = *places.entry((family, &entry.why)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(entry);
    }
    groups.iter().map(|group| line(group)).collect()
}

fn line(group: &[&Entry]) -> String {
    let Entry { id, why, .. } = group[0];
    if id.name.is_empty() {
        let kinds: Vec<_> = group.iter().map(|it| it.id.kind.as_str()).collect();
        return format!("{} {}: {why}", kinds.join(", "), id.key());
    }
    let names: Vec<_> = group.iter().take(NAMES).map(|it| it.id.key()).collect();
    let more = match group.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    format!("{} {}{more}: {why}", id.kind, names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_reasons_share_a_line_and_lost_data_comes_first_and_decides_the_status() {
        let entry = |kind, name: &str, weight| Entry {
            id: Id::new(kind, "a", name),
            why: "because".into(),
            weight,
        };
        let mut forecast = Forecast::default();
        assert_eq!(lines(&forecast), ["Nothing changes."]);
        forecast
            .deleted
            .extend((0..5).map(|it| entry("Pod", &it.to_string(), Weight::Ordinary)));
        assert_eq!(forecast.exit_status(), 0);
        forecast
            .not_evaluated
            .add(Id::new("Node", "", ""), "unread");
        assert_eq!(forecast.exit_status(), 5);
        for why in ["x", "y", "x"] {
            forecast.stuck.add(Id::new("Node", "", "n"), why);
        }
        assert_eq!(forecast.exit_status(), 3);
        forecast
            .deleted
            .push(entry("PersistentVolumeClaim", "c", Weight::Data));
        assert_eq!(forecast.exit_status(), 6);
        assert_eq!(
            lines(&forecast),
            [
                "Claims and volumes deleted:",
                "  PersistentVolumeClaim a/c: because",
                "Deleted:",
                "  Pod a/0, a/1, a/2 and 2 more: because",
                "Stuck:",
                "  Node n: x; y",
                "Not evaluated:",
                "  Node objects: unread",
            ]
        );
    }
}
