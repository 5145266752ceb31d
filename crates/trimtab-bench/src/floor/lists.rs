//! Puts the pages and watches of the audit log back together into lists.

use anyhow::Result;
use http::Method;

use super::formats::Formats;
use super::order::{List, Watch};

/// The parameters in which the pages of a list and its watch differ.
const POSITIONAL: [&str; 7] = [
    "limit",
    "continue",
    "resourceVersion",
    "resourceVersionMatch",
    "watch",
    "allowWatchBookmarks",
    "timeoutSeconds",
];

/// The lists that these requests, in the order of their ends, were part of.
pub fn assemble<'a>(uris: impl Iterator<Item = &'a str>, formats: &Formats) -> Result<Vec<List>> {
    let mut lists: Vec<List> = Vec::new();
    for uri in uris {
        let accept = formats.accept(&Method::GET, uri)?;
        let limit = parameter(uri, "limit").map_or(Ok(0), str::parse)?;
        let collection = without(uri, &POSITIONAL);
        let latest = lists
            .iter_mut()
            .rfind(|list| without(&list.uri, &POSITIONAL) == collection && list.watch.is_none());
        if parameter(uri, "watch").is_some() {
            // A watch without a list of its own resumes one that the floor still holds open.
            if let Some(list) = latest {
                let uri = without(uri, &["resourceVersion", "timeoutSeconds"]);
                list.watch = Some(Watch { uri, accept });
            }
        } else if let Some(list) = latest.filter(|_| parameter(uri, "continue").is_some()) {
            list.limits.push(limit);
        } else {
            lists.push(List {
                uri: without(uri, &["limit", "continue"]),
                accept,
                limits: vec![limit],
                watch: None,
            });
        }
    }
    Ok(lists)
}

fn parameter<'a>(uri: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = uri.split_once('?')?.1.split('&');
    parameters.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
}

fn without(uri: &str, names: &[&str]) -> String {
    let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
    let is_kept = |it: &&str| !names.contains(&it.split('=').next().unwrap_or_default());
    let query = Vec::from_iter(query.split('&').filter(is_kept)).join("&");
    format!("{path}?{query}").trim_end_matches('?').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_pages_its_watch_and_its_format() {
        let mut formats = Formats::default();
        for (uri, accept) in [
            ("/api/v1/secrets?fieldSelector=type%3Da", "whole list"),
            ("/api/v1/secrets", "metadata list"),
            ("/api/v1/secrets?watch=true", "metadata"),
        ] {
            let request = http::Request::get(uri).header("accept", accept);
            formats.learn(&request.body(()).unwrap());
        }
        let uris = [
            "/api/v1/secrets?limit=500",
            "/api/v1/secrets?fieldSelector=type%3Da&limit=500",
            "/api/v1/secrets?limit=2000&continue=abc",
            "/api/v1/secrets?watch=true&resourceVersion=7&timeoutSeconds=300",
            "/api/v1/secrets?watch=true&resourceVersion=9&timeoutSeconds=400",
        ];
        let watched = List {
            uri: "/api/v1/secrets".into(),
            accept: "metadata list".into(),
            limits: vec![500, 2000],
            watch: Some(Watch {
                uri: "/api/v1/secrets?watch=true".into(),
                accept: "metadata".into(),
            }),
        };
        let selected = List {
            uri: "/api/v1/secrets?fieldSelector=type%3Da".into(),
            accept: "whole list".into(),
            limits: vec![500],
            watch: None,
        };
        assert_eq!(
            assemble(uris.into_iter(), &formats).unwrap(),
            [watched, selected]
        );
    }
}
