use std::{collections::BTreeMap, fmt, hash::Hash, ops::Deref};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Shared, Str};

/// An interned list, one word wide.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct List<T>(Option<Shared<Box<[T]>>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().map_or(&[], |items| items)
    }
}

impl<T: Eq + Hash + Send + Sync + 'static> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self((!items.is_empty()).then(|| Shared::new(items.into_boxed_slice())))
    }
}

impl<T: Eq + Hash + Send + Sync + 'static> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// Null reads as the empty list.
impl<'de, T: Deserialize<'de> + Eq + Hash + Send + Sync + 'static> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Option::<Vec<T>>::deserialize(deserializer)?;
        Ok(items.unwrap_or_default().into())
    }
}

/// Interned bytes, such as the spec of a pod template.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Blob(List<u8>);

impl Blob {
    /// Interns `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        Self(List((!bytes.is_empty()).then(|| Shared::from_ref(bytes))))
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} bytes)", self.len())
    }
}

/// From base64. Null reads as no bytes.
impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Ok(Self::new(&bytes)),
            Err(_) => Err(de::Error::custom("expected base64")),
        }
    }
}

/// An interned map of strings, such as labels or annotations, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Map(List<(Str, Str)>);

impl Map {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Str> {
        self.0
            .binary_search_by(|(candidate, _)| candidate.as_str().cmp(key))
            .ok()
            .map(|index| &self.0[index].1)
    }

    /// The keys and values, by key.
    pub fn entries(&self) -> &[(Str, Str)] {
        &self.0
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every entry of `other` is in this map.
    pub fn contains_all(&self, other: &Map) -> bool {
        self == other || other.0.iter().all(|entry| self.0.contains(entry))
    }

    /// The map with `key` set.
    #[must_use]
    pub fn with(&self, key: impl Into<Str>, value: impl Into<Str>) -> Self {
        self.0
            .iter()
            .cloned()
            .chain([(key.into(), value.into())])
            .collect()
    }

    /// The map without `key`.
    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        if self.get(key).is_none() {
            return self.clone();
        }
        self.filter(|candidate| candidate != key)
    }

    /// The entries whose key `keep` accepts.
    #[must_use]
    pub fn filter(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(key, _)| keep(key))
                .cloned()
                .collect(),
        )
    }
}

/// Of two entries with one key, the later wins.
impl<K: Into<Str>, V: Into<Str>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Str, Str)> = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self(entries.into())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.0.iter().map(|(key, value)| (key, value)))
            .finish()
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<BTreeMap<Str, Str>>::deserialize(deserializer)?
            .into_iter()
            .flatten()
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_equal_in_any_order_and_the_later_entry_wins() {
        let map = Map::from_iter([("b", "1"), ("a", "2"), ("b", "3")]);
        assert_eq!(map, Map::from_iter([("a", "2"), ("b", "3")]));
        assert_eq!(map.with("a", "4").get("a").unwrap(), "4");
        assert_eq!(map.without("a").without("b"), Map::default());
    }
}
