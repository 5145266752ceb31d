//! Answers of the API server that are kept for a while.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// Callers choose the questions, so their number is bounded.
const CAPACITY: usize = 1024;

/// Keeps only a digest of each question, which may be a token.
pub struct Memo<T>(Mutex<HashMap<Vec<u8>, (T, Instant, Duration)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

fn key(question: &str) -> Vec<u8> {
    digest(&SHA256, question.as_bytes()).as_ref().into()
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, question: &str) -> Option<T> {
        let answers = self.0.lock();
        answers
            .get(&key(question))
            .filter(|(_, since, life)| since.elapsed() < *life)
            .map(|known| known.0.clone())
    }

    pub fn put(&self, question: &str, answer: T, life: Duration) {
        let mut answers = self.0.lock();
        if answers.len() >= CAPACITY {
            answers.retain(|_, (_, since, life)| since.elapsed() < *life);
        }
        if answers.len() < CAPACITY {
            answers.insert(key(question), (answer, Instant::now(), life));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_expire_and_a_flood_does_not_evict_them() {
        let memo = Memo::default();
        let long = Duration::from_secs(3600);
        memo.put("gone", 0, Duration::ZERO);
        memo.put("kept", 1, long);
        assert_eq!(memo.get("gone"), None);
        for n in 0..3 * CAPACITY {
            memo.put(&n.to_string(), n, long);
        }
        assert_eq!((memo.get("kept"), memo.0.lock().len()), (Some(1), CAPACITY));
    }
}
