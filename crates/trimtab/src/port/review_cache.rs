//! Keeps the API server's answers to TokenReviews and SubjectAccessReviews for a while.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// Callers choose the questions, so their number is bounded.
const CAPACITY: usize = 1024;

/// Keeps only a digest of each question, which may be a token.
pub struct ReviewCache<T>(Mutex<HashMap<Vec<u8>, Entry<T>>>);

struct Entry<T> {
    answer: T,
    stored: Instant,
    ttl: Duration,
}

impl<T> Entry<T> {
    fn is_fresh(&self) -> bool {
        self.stored.elapsed() < self.ttl
    }
}

impl<T> Default for ReviewCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

fn key(question: &str) -> Vec<u8> {
    digest(&SHA256, question.as_bytes()).as_ref().into()
}

impl<T: Clone> ReviewCache<T> {
    pub fn get(&self, question: &str) -> Option<T> {
        let answers = self.0.lock();
        answers
            .get(&key(question))
            .filter(|entry| entry.is_fresh())
            .map(|entry| entry.answer.clone())
    }

    pub fn put(&self, question: &str, answer: T, ttl: Duration) {
        let mut answers = self.0.lock();
        if answers.len() >= CAPACITY {
            answers.retain(|_, entry| entry.is_fresh());
        }
        if answers.len() < CAPACITY {
            let stored = Instant::now();
            answers.insert(
                key(question),
                Entry {
                    answer,
                    stored,
                    ttl,
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_expire_and_a_flood_does_not_evict_them() {
        let cache = ReviewCache::default();
        let long = Duration::from_secs(3600);
        cache.put("gone", 0, Duration::ZERO);
        cache.put("kept", 1, long);
        assert_eq!(cache.get("gone"), None);
        for n in 0..3 * CAPACITY {
            cache.put(&n.to_string(), n, long);
        }
        assert_eq!(
            (cache.get("kept"), cache.0.lock().len()),
            (Some(1), CAPACITY)
        );
    }
}
