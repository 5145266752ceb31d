//! `apply`: each object as the server would store it.

use anyhow::{Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trimtab_api::{schema::Message, status::Status};
use trimtab_runtime::internal::{DryRun, merge_patch};

use super::{
    Context, Step,
    manifests::{self, Wanted},
    three_way,
};
use crate::{
    text::excerpt,
    whatif::{
        args::Apply,
        fields,
        forecast::Forecast,
        kinds::{self, DEFINITION, SECRET},
        objects::{self, Item},
        remote::{self, Answer, CONCURRENCY, Remote},
    },
};

/// What became of one manifest at the server.
struct Attempt {
    old: Option<Item>,
    /// Whether `old` is absent only because it may not be read.
    is_unread: bool,
    /// The object by our own merge, for when the server does not say.
    merged: Value,
    answer: Answer,
}

pub async fn steps(
    args: &Apply,
    context: &Context<'_>,
    forecast: &mut Forecast,
) -> Result<Vec<Step>> {
    let all = manifests::read(&args.files, args.selector.as_deref(), context)?;
    let attempts = stream::iter(&all).map(|wanted| attempt(wanted, args, context.remote));
    let attempts: Vec<_> = attempts.buffered(CONCURRENCY).try_collect().await?;

    let mut steps = Vec::new();
    for (
        wanted,
        Attempt {
            old,
            is_unread,
            merged,
            answer,
        },
    ) in all.iter().zip(attempts)
    {
        let id = wanted.item.id();
        forecast.unread.extend(is_unread.then(|| id.clone()));
        let answer = match premise(wanted, &answer, &steps) {
            Some(other) => Answer::Missing(format!("a dry run cannot see the change to {other}")),
            None => answer,
        };
        let is_checked = matches!(answer, Answer::Accepted(_));
        let json = match answer {
            Answer::Accepted(json) => json,
            Answer::Refused(status) => {
                forecast.stuck.add(id, refusal(wanted, &status));
                continue;
            }
            Answer::Malformed {
                unknown_field,
                message,
            } => {
                let unknown = unknown_field.map(|field| (field, "unknown field".to_owned()));
                let (field, cause) = unknown
                    .or_else(|| mistyped(wanted))
                    .unwrap_or((String::new(), message));
                bail!(fault(wanted, &field, &cause));
            }
            Answer::Missing(cause) => {
                check_locally(wanted, forecast)?;
                let why = format!(
                    "{cause}, so the server's defaults, validation and admission are uncertain"
                );
                forecast.not_evaluated.add(id, why);
                merged
            }
        };
        let new = Item::new(&wanted.item.kind, json);
        let is_secret = new.kind.same_resource(&SECRET);
        if is_secret
            || old
                .as_ref()
                .is_none_or(|old| objects::content(&old.json) != objects::content(&new.json))
        {
            steps.push(Step::Put {
                old,
                new,
                is_checked,
            });
        }
    }
    Ok(steps)
}

async fn attempt(wanted: &Wanted, args: &Apply, remote: &Remote) -> Result<Attempt> {
    let Item {
        kind,
        json: manifest,
    } = &wanted.item;
    let key = wanted.item.key();
    let is_secret = kind.same_resource(&SECRET);
    // Without such an object nothing could be said of its pods.
    let is_essential = kinds::is_acted_on(kind) && kind.is_namespaced();
    let (old, unread) = match remote.get_whole(kind, &key).await {
        Ok(old) => (old, None),
        Err(unread) if is_essential || !unread.is_denied() => return Err(unread.into()),
        Err(unread) => (None, Some(unread.cause())),
    };
    let mut merged = match &old {
        // The server removes the fields of a server-side apply by who manages them.
        Some(old) if args.server_side => three_way::apply(
            &three_way::without_memory(&old.json),
            manifest,
            schema(wanted),
        ),
        Some(old) => three_way::apply(&old.json, manifest, schema(wanted)),
        None => three_way::remembered(manifest),
    };
    if old.is_none() {
        for field in ["resourceVersion", "uid"] {
            objects::remove(&mut merged, "/metadata", field);
        }
    }
    let is_unread = unread.is_some();
    let answer = match (&old, unread) {
        (_, Some(cause)) => Answer::Missing(cause),
        _ if args.server_side => {
            let write = DryRun::Apply {
                object: manifest,
                manager: args.field_manager.as_deref().unwrap_or("kubectl"),
                force: args.force_conflicts,
            };
            remote.dry_run(kind, &key, write).await
        }
        (None, _) => remote.dry_run(kind, &key, DryRun::Create(&merged)).await,
        (Some(old), _) => match merge_patch(&old.json, &merged) {
            Some(patch) => remote.dry_run(kind, &key, DryRun::Merge(&patch)).await,
            None => Answer::Accepted(old.json.clone()),
        },
    };
    if is_secret {
        let metadata = three_way::without_memory(&merged)["metadata"].take();
        merged = Value::from_iter([("metadata", metadata)]);
    }
    Ok(Attempt {
        old,
        is_unread,
        merged,
        answer,
    })
}

fn schema(wanted: &Wanted) -> Option<&'static Message> {
    let kind = &wanted.item.kind;
    Message::of(kind.api_version(), kind.name()).filter(|_| !kinds::is_custom(kind.group()))
}

/// An earlier part of the change whose absence may be why the server turned this object down.
fn premise(wanted: &Wanted, answer: &Answer, earlier: &[Step]) -> Option<objects::Id> {
    let message = match answer {
        Answer::Refused(status) => status.message.as_str(),
        Answer::Malformed { .. } => "",
        Answer::Accepted(_) | Answer::Missing(_) => return None,
    };
    let is_quota = matches!(answer, Answer::Refused(status) if remote::is_from_quota(status));
    let is_absence = message.contains("not found") || message.contains("was found");
    let explains = |other: &&Item| {
        let name = other.name();
        let is_near = ["", wanted.item.namespace()].contains(&other.namespace());
        let is_named = message.contains(&format!("{name:?} not found"))
            || message.contains(&format!(" {name} was found"));
        let defines_it = other.kind == DEFINITION && name == wanted.item.kind.to_string();
        let limits_it = is_quota && [kinds::QUOTA, kinds::LIMIT_RANGE].contains(&other.kind);
        (defines_it && wanted.is_defined_here)
            || (is_near && (limits_it || (is_absence && is_named)))
    };
    earlier
        .iter()
        .map(Step::subject)
        .find(explains)
        .map(Item::id)
}

fn refusal(wanted: &Wanted, status: &Status) -> String {
    let causes = &status.details.causes;
    let field = causes
        .iter()
        .map(|it| it.field.trim_start_matches('.'))
        .find(|it| !it.is_empty());
    let place = wanted.manifest.place(field.unwrap_or_default());
    // An immutable field's message begins with its whole value, which would crowd out the cause.
    let cause = match (field, causes.as_slice()) {
        (Some(field), [only]) if only.message.ends_with("field is immutable") => {
            format!("{field}: field is immutable")
        }
        (Some(field), _) if !status.message.contains(field) => {
            format!("{field}: {}", status.message)
        }
        _ => status.message.clone(),
    };
    format!("the server refuses it ({place}): {}", excerpt(&cause))
}

fn mistyped(wanted: &Wanted) -> Option<(String, String)> {
    fields::mistyped(schema(wanted)?, "", &wanted.item.json)
}

fn fault(wanted: &Wanted, field: &str, cause: &str) -> String {
    let place = wanted.manifest.place(field);
    let field = if field.is_empty() {
        String::new()
    } else {
        format!("{field}: ")
    };
    format!("{place}: {}: {field}{cause}", wanted.item.id())
}

/// The part of validation that needs no server.
fn check_locally(wanted: &Wanted, forecast: &mut Forecast) -> Result<()> {
    let Some(message) = schema(wanted) else {
        return Ok(());
    };
    // The server takes base64 with line breaks, which the schema does not.
    if let Some((field, cause)) = mistyped(wanted).filter(|(_, cause)| !cause.contains("base64")) {
        return Err(anyhow!(fault(wanted, &field, &cause)));
    }
    for (field, _) in fields::take_unknown(message, "", &mut wanted.item.json.clone()) {
        let place = wanted.manifest.place(&field);
        let why = format!("{field} ({place}) is a mistake, or a field of a newer release");
        forecast.not_evaluated.add(wanted.item.id(), why);
    }
    Ok(())
}
