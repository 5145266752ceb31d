//! The credentials of a kubeconfig's user, but for a certificate that it names itself.

use std::{sync::Arc, time::Duration};

use http::HeaderValue;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;
use trimtab_api::ErrorMessage;

use super::{
    header,
    plugin::{Credential, Plugin},
};

const REREAD_AFTER: Duration = Duration::from_secs(50);
const REREAD_AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub(super) enum Credentials {
    Fixed(Arc<Credential>),
    File(TokenFile),
    Plugin(Arc<Plugin>),
}

impl Credentials {
    /// As in client-go, a token file comes before a token, and a plugin is the last resort.
    pub fn of(user: &AuthInfo) -> Result<Self, ErrorMessage> {
        let token = user.token.as_ref().map(SecretString::expose_secret);
        let password = user.password.as_ref().map(SecretString::expose_secret);
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        if let Some(path) = &user.token_file {
            return TokenFile::open(path, token).map(Self::File);
        }
        let header = match (token, &user.username, &user.exec) {
            (Some(token), _, _) => Some(header::bearer(token)?),
            (None, Some(name), _) => Some(header::basic(name, password.unwrap_or_default())?),
            (None, None, Some(exec)) if !has_certificate => {
                return Ok(Self::Plugin(Plugin::shared(exec)));
            }
            (None, None, _) => None,
        };
        Ok(Self::Fixed(Credential::of_header(header)))
    }

    pub async fn current(&self) -> Result<Arc<Credential>, ErrorMessage> {
        match self {
            Self::Fixed(credential) => Ok(credential.clone()),
            Self::File(file) => Ok(file.current().await),
            Self::Plugin(plugin) => plugin.credential().await,
        }
    }

    /// After a 401 for a request with `refused`.
    pub fn reject(&self, refused: &Arc<Credential>) {
        match self {
            Self::Fixed(_) => {}
            Self::File(file) => file.state.lock().keep_for = REREAD_AFTER_REFUSAL,
            Self::Plugin(plugin) => plugin.reject(refused),
        }
    }
}

/// While the file is unusable, the last token stays.
pub(super) struct TokenFile {
    path: String,
    state: Mutex<TokenState>,
}

struct TokenState {
    credential: Arc<Credential>,
    read: Instant,
    keep_for: Duration,
}

impl TokenFile {
    fn open(path: &str, fallback: Option<&str>) -> Result<Self, ErrorMessage> {
        let header = match (bearer_in(std::fs::read_to_string(path)), fallback) {
            (Ok(header), _) => header,
            (Err(_), Some(token)) => header::bearer(token)?,
            (Err(cause), None) => return Err(cause.context(format!("tokenFile {path}"))),
        };
        Ok(Self {
            path: path.into(),
            state: Mutex::new(TokenState {
                credential: Credential::of_header(Some(header)),
                read: Instant::now(),
                keep_for: REREAD_AFTER,
            }),
        })
    }

    async fn current(&self) -> Arc<Credential> {
        if self.take_turn_to_read() {
            match bearer_in(tokio::fs::read_to_string(&self.path).await) {
                Ok(header) => self.state.lock().credential = Credential::of_header(Some(header)),
                Err(cause) => {
                    tracing::warn!(err = %cause, file = self.path, "Keeping the previous token");
                }
            }
        }
        self.state.lock().credential.clone()
    }

    /// One request reads the file, while the others go on with the token that they know.
    fn take_turn_to_read(&self) -> bool {
        let mut state = self.state.lock();
        let is_due = state.read.elapsed() >= state.keep_for;
        if is_due {
            state.read = Instant::now();
            state.keep_for = REREAD_AFTER;
        }
        is_due
    }
}

fn bearer_in(file: std::io::Result<String>) -> Result<HeaderValue, ErrorMessage> {
    Ok(header::bearer(&file.map_err(ErrorMessage::of)?)?)
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_file_is_reread_in_time_and_after_a_refusal() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let write = |text| std::fs::write(&file, text).unwrap();
        write("first\r\n");
        let user = AuthInfo {
            token_file: Some(file.path().to_string_lossy().into()),
            ..AuthInfo::default()
        };
        let credentials = Credentials::of(&user).unwrap();
        let header = async || credentials.current().await.unwrap().header.clone().unwrap();

        write("second\n");
        assert_eq!(header().await, "Bearer first");
        advance(REREAD_AFTER).await;
        assert_eq!(header().await, "Bearer second");

        write("third");
        credentials.reject(&credentials.current().await.unwrap());
        advance(REREAD_AFTER_REFUSAL).await;
        assert_eq!(header().await, "Bearer third");

        write("");
        advance(REREAD_AFTER).await;
        assert_eq!(header().await, "Bearer third");
    }
}
