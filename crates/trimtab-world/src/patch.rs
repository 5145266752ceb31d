//! The strategic merge patch: a merge patch that knows which lists merge, and by which key.

use serde_json::Value;

use crate::{
    Error, Result,
    json::{entries, items, remove, text},
    schema::Message,
};

/// Merges `patch` into `target`. `message` describes both, unless they are plain maps.
pub fn strategic_merge(target: &mut Value, patch: &Value, message: Option<&Message>) -> Result<()> {
    let Some(changes) = patch.as_object() else {
        *target = patch.clone();
        return Ok(());
    };
    if !target.is_object() || patch["$patch"] == "replace" {
        *target = Value::Object(Default::default());
    }
    for (key, change) in changes {
        let field = message.and_then(|message| message.field(key));
        let inner = field.and_then(|field| field.message());
        if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(known)) = target.get_mut(list) {
                known.retain(|item| !items(change).contains(item));
            }
        } else if key == "$patch" && change == "replace" {
            // The target has been emptied.
        } else if key.starts_with('$') {
            return Err(Error::not_modelled(format!(
                "the patch directive {key}: {change}"
            )));
        } else if change.is_null() || change["$patch"] == "delete" {
            remove(target, key);
        } else if let Some(merge_key) = field.and_then(|field| field.merge_key) {
            target[key] = merge_lists(items(&target[key]), items(change), merge_key, inner)?.into();
        } else {
            strategic_merge(&mut target[key], change, inner)?;
        }
    }
    Ok(())
}

fn merge_lists(
    known: &[Value],
    patch: &[Value],
    merge_key: &str,
    message: Option<&Message>,
) -> Result<Vec<Value>> {
    let is_same = |a: &Value, b: &Value| match merge_key {
        "" => a == b,
        key => a[key] == b[key],
    };
    let is_directive = |item: &Value| entries(item).count() == 1 && item["$patch"] == "replace";
    if patch.iter().any(is_directive) {
        return Ok(patch
            .iter()
            .filter(|item| !is_directive(item))
            .cloned()
            .collect());
    }

    // The patch's items keep their order, and so do the others. One of the others comes first only
    // if it stood before the patch's next item, so new items end up in front.
    let is_untouched = |(_, item): &(usize, &Value)| !patch.iter().any(|it| is_same(it, item));
    let mut untouched = known.iter().enumerate().filter(is_untouched).peekable();
    let mut merged = Vec::new();
    for change in patch
        .iter()
        .filter(|item| text(&item["$patch"]) != "delete")
    {
        let place = known.iter().position(|item| is_same(item, change));
        while let Some((_, item)) = untouched.next_if(|(index, _)| Some(*index) < place) {
            merged.push(item.clone());
        }
        let mut item = place.map(|index| known[index].clone()).unwrap_or_default();
        strategic_merge(&mut item, change, message)?;
        merged.push(item);
    }
    merged.extend(untouched.map(|(_, item)| item.clone()));
    Ok(merged)
}
