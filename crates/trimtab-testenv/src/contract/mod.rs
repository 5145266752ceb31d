//! Keeps the in-memory server true to kube-apiserver.
//!
//! Each story sends the same requests to both. The two transcripts must be equal, apart from what
//! is random or depends on the clock.

mod admission;
mod apply;
mod deletion;
mod objects;
mod operators;
mod reads;
mod samples;
mod scrub;
mod side;
mod updates;

use futures::future::{LocalBoxFuture, join_all};
use serde_json::Value;
use trimtab_world::Server;

use self::side::{Side, Target};
use crate::{Binaries, ControlPlane};

type Story = for<'a> fn(&'a mut Side) -> LocalBoxFuture<'a, ()>;

macro_rules! stories {
    ($($story:path,)*) => { [$((stringify!($story), (|side| Box::pin($story(side))) as Story),)*] };
}

#[tokio::test]
async fn the_in_memory_server_answers_as_a_real_one_does() {
    let stories = stories![
        admission::namespaces,
        admission::pods,
        admission::quotas,
        apply::lists,
        apply::owners,
        apply::refusals,
        deletion::evictions,
        deletion::finalizers,
        deletion::grace_periods,
        deletion::policies,
        objects::custom_resources,
        objects::discovery,
        objects::every_kind,
        operators::events,
        operators::immutable_fields,
        operators::schemas,
        operators::services,
        reads::pages,
        reads::selectors,
        reads::watches,
        updates::conflicts,
        updates::patches,
        updates::refusals,
        updates::subresources,
    ];
    // The release that the in-memory server models.
    let builder = ControlPlane::builder().binaries(Binaries::version("1.34.3"));
    let plane = builder.start().await.unwrap();
    let real = Target::Real(plane.client().kube());
    let server = Server::new();
    server.track_fields_of("contract");
    let in_memory = Target::InMemory(server.connect("contract"));

    let compare = async |index: usize, (name, story): (&str, Story)| {
        let tell = async |target: &Target| {
            let mut side = Side::new(target.clone(), format!("story-{index}")).await;
            story(&mut side).await;
            side.transcript
        };
        let transcripts = join_all([tell(&real), tell(&in_memory)]).await;
        assert!(!transcripts[0].is_empty(), "{name} records nothing");
        assert_eq!(transcripts[0].len(), transcripts[1].len(), "{name}");
        let mut found = Vec::new();
        for ((request, real), (_, in_memory)) in transcripts[0].iter().zip(&transcripts[1]) {
            differences(&format!("{name}: {request}: "), real, in_memory, &mut found);
        }
        found
    };
    let comparisons = stories
        .into_iter()
        .enumerate()
        .map(|(index, story)| compare(index, story));
    let found = join_all(comparisons).await.concat();
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

fn differences(place: &str, real: &Value, in_memory: &Value, found: &mut Vec<String>) {
    match (real, in_memory) {
        _ if real == in_memory => {}
        (Value::Object(left), Value::Object(right)) => {
            let only_right = right.keys().filter(|key| !left.contains_key(*key));
            for key in left.keys().chain(only_right) {
                let place = format!("{place}.{key}");
                match (left.get(key), right.get(key)) {
                    (Some(left), Some(right)) => differences(&place, left, right, found),
                    (left, right) => {
                        found.push(format!("{place} is {left:?}, but in memory {right:?}"))
                    }
                }
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                differences(&format!("{place}[{index}]"), left, right, found);
            }
        }
        _ => found.push(format!("{place} is {real}, but in memory {in_memory}")),
    }
}
