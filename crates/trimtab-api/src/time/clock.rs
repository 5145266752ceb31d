//! Lets a simulation take the place of the system's clocks, on its own thread.

use std::cell::RefCell;

use super::Time;

type Clock = Box<dyn Fn() -> Time>;

thread_local! {
    static REPLACEMENT: RefCell<Option<Clock>> = const { RefCell::new(None) };
}

/// Has this thread read the time from `clock`, for as long as the result lives.
pub fn replace(clock: impl Fn() -> Time + 'static) -> Replacement {
    Replacement {
        previous: REPLACEMENT.replace(Some(Box::new(clock))),
    }
}

/// The time of the clock that replaces the system's on this thread, if one does.
pub fn replaced_now() -> Option<Time> {
    REPLACEMENT.with_borrow(|clock| clock.as_ref().map(|now| now()))
}

/// Puts the previous clock back when it is dropped.
#[must_use]
pub struct Replacement {
    previous: Option<Clock>,
}

impl Drop for Replacement {
    fn drop(&mut self) {
        REPLACEMENT.set(self.previous.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_holds_for_one_thread_until_it_is_dropped() {
        let then = Time::from_unix(7);
        let replacement = replace(move || then);
        assert_eq!(Time::now(), then);
        assert!(std::thread::spawn(Time::now).join().unwrap() > then);
        drop(replacement);
        assert!(Time::now() > then);
    }
}
