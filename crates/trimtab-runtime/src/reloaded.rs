//! A value that follows the files it is made from, such as a certificate that rotates.

use std::{
    convert::Infallible,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use parking_lot::Mutex;

use crate::{Error, Result};

const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// The last value that could be loaded from some files.
///
/// A thread of its own reads them, so a volume that stalls holds up neither a request nor the
/// Lease's renewal. The thread ends when this is dropped.
pub struct Reloaded<T> {
    current: Arc<Mutex<Arc<T>>>,
    _stop_on_drop: Option<mpsc::Sender<Infallible>>,
}

impl<T: Send + Sync + 'static> Reloaded<T> {
    /// A value without files.
    pub fn fixed(value: Arc<T>) -> Self {
        Self {
            current: Arc::new(Mutex::new(value)),
            _stop_on_drop: None,
        }
    }

    /// Calls `load` now, and again whenever one of the files has changed. `what` is the value's
    /// name in the log.
    pub fn from_files(
        what: &'static str,
        paths: Vec<PathBuf>,
        load: impl Fn() -> Result<Arc<T>> + Send + 'static,
    ) -> Result<Self> {
        // The files are read before each load, so that a change in between is seen the next time.
        let mut known = contents(&paths);
        let mut this = Self::fixed(load()?);
        if paths.is_empty() {
            return Ok(this);
        }
        let (stop_on_drop, dropped) = mpsc::channel();
        this._stop_on_drop = Some(stop_on_drop);
        let current = this.current.clone();
        let span = tracing::Span::current();
        let follow = move || {
            let _entered = span.enter();
            while dropped.recv_timeout(CHECK_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let newest = contents(&paths);
                if newest == known {
                    continue;
                }
                known = newest;
                match load() {
                    Ok(value) => {
                        *current.lock() = value;
                        tracing::info!("Reloaded the {what}");
                    }
                    // A certificate and its key are often replaced one after the other.
                    Err(error) => tracing::warn!(err = %error, "Keeping the previous {what}"),
                }
            }
        };
        let thread = std::thread::Builder::new().name("reload".into());
        thread.spawn(follow).map_err(|error| {
            Error::config_from(
                format!("cannot start the thread that reloads the {what}"),
                error,
            )
        })?;
        Ok(this)
    }

    /// The value as it is now. It reads no file.
    pub fn current(&self) -> Arc<T> {
        self.current.lock().clone()
    }

    /// Gives this value from now on, until a file changes.
    pub fn replace(&self, value: Arc<T>) {
        *self.current.lock() = value;
    }
}

fn contents(paths: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    paths.iter().map(|path| std::fs::read(path).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn the_last_good_value_is_given_while_a_load_hangs_or_fails() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("number");
        let write = |text: &str| {
            let draft = folder.path().join("draft");
            std::fs::write(&draft, text).unwrap();
            std::fs::rename(&draft, &path).unwrap();
        };
        let (began, loads) = mpsc::channel();
        let (allow, allowed) = mpsc::channel();
        let file = path.clone();
        let load = move || {
            let text = std::fs::read_to_string(&file).unwrap();
            began.send(text.clone()).unwrap();
            allowed.recv().unwrap();
            text.parse().map(Arc::new).map_err(|_| Error::config("bad"))
        };
        let next_load = || loads.recv_timeout(PATIENCE);

        write("1");
        allow.send(()).unwrap();
        let number = Reloaded::<u8>::from_files("number", vec![path.clone()], load).unwrap();
        assert_eq!(next_load().unwrap(), "1");

        for (text, meanwhile) in [("damaged", 1), ("2", 1), ("3", 2)] {
            write(text);
            assert_eq!(next_load().unwrap(), text);
            assert_eq!(*number.current(), meanwhile, "while {text} is loaded");
            allow.send(()).unwrap();
        }

        drop(number);
        assert_eq!(next_load(), Err(RecvTimeoutError::Disconnected));
    }
}
