//! Label selectors, in kubectl's syntax and as JSON.

#![no_main]

use trimtab_api::wire::Message;
use trimtab_api::{Map, Selector};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(selector) = text.parse::<Selector>() {
        let query = selector.to_query().expect("what was parsed is valid");
        assert_eq!(query.parse().as_ref(), Ok(&selector));
        assert_eq!(Selector::decode(&selector.encode()).as_ref(), Ok(&selector));
    }
    if let Ok(selector) = serde_json::from_str::<Selector>(text)
        && let Ok(query) = selector.to_query()
    {
        let reread: Selector = query.parse().expect("a query can be parsed");
        let mut labels = selector.match_labels.clone();
        assert_eq!(
            reread.matches(&Map::default()),
            selector.matches(&Map::default())
        );
        for term in selector.match_expressions.iter() {
            labels = labels.with(&term.key, term.values.first().map_or("", |value| value));
            assert_eq!(
                reread.matches(&labels),
                selector.matches(&labels),
                "{query} on {labels:?}"
            );
        }
    }
});
