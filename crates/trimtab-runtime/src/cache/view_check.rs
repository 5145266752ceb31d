//! Sees to it that a view which names its fields fits its kind on this cluster, before it is used.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_api::{Kind, openapi::Document};

use crate::{
    Error, Result,
    supervisor::Supervisor,
    transport::{
        Lane,
        call::{Call, path_of},
        session::Session,
    },
    view::{
        Format,
        declaration::{Declaration, Verdict},
        from_json,
    },
};

/// A server publishes a CRD's schema a moment after it serves the CRD, so a bad answer is final
/// only after these pauses.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_millis(600),
    Duration::from_millis(1200),
];

/// The checks of one cluster. Informers and direct reads share them.
#[derive(Default)]
pub(super) struct ViewChecks(Mutex<Vec<Arc<ViewCheck>>>);

impl ViewChecks {
    pub fn get(
        &self,
        declaration: &'static Declaration,
        kind: &Kind,
        session: &Session,
        supervisor: &Supervisor,
    ) -> Arc<ViewCheck> {
        let mut checks = self.0.lock();
        let is_same =
            |it: &&Arc<ViewCheck>| std::ptr::eq(it.declaration, declaration) && it.kind == *kind;
        if let Some(known) = checks.iter().find(is_same) {
            return known.clone();
        }
        let check = Arc::new(ViewCheck {
            declaration,
            kind: kind.clone(),
            session: session.clone().on(Lane::Requests),
            supervisor: supervisor.clone(),
            has_passed: false.into(),
        });
        checks.push(check.clone());
        check
    }
}

pub(crate) struct ViewCheck {
    declaration: &'static Declaration,
    kind: Kind,
    session: Session,
    supervisor: Supervisor,
    /// Locked during the check, so that only one runs.
    has_passed: tokio::sync::Mutex<bool>,
}

impl ViewCheck {
    /// Stops the manager for a mistake that needs no server to be seen.
    pub fn report_known_mistake(&self) {
        if let Verdict::Wrong(mistake) = self.declaration.verdict_for(&self.kind) {
            self.supervisor.fail(Error::invalid(mistake.clone()));
        }
    }

    /// For a watch, once a list has shown that the kind is served. A mistake stops the manager.
    pub async fn pass_or_stop(&self) -> Result<()> {
        let result = self.pass().await;
        if let Err(mistake @ Error::Invalid(_)) = &result {
            self.supervisor.fail(mistake.clone());
        }
        result
    }

    /// For a single request. A kind that is not installed is left for that request to report, and
    /// is checked when it is there.
    pub async fn pass_if_served(&self) -> Result<()> {
        let needs_server = matches!(self.declaration.verdict_for(&self.kind), Verdict::Unknown);
        if needs_server && !*self.has_passed.lock().await && self.is_unserved().await {
            return Ok(());
        }
        self.pass().await
    }

    /// Only a success is remembered, since the CRD may be mended.
    async fn pass(&self) -> Result<()> {
        let mut has_passed = self.has_passed.lock().await;
        if !*has_passed {
            self.judge().await?;
            *has_passed = true;
        }
        Ok(())
    }

    async fn is_unserved(&self) -> bool {
        // Without its prefix, the path of the schemas is that of the version's resources.
        match self.get::<Value>(&Document::path(&self.kind)[2..]).await {
            Ok(list) => {
                let mut resources = list["resources"].as_array().into_iter().flatten();
                !resources.any(|it| it["name"] == self.kind.plural())
            }
            Err(error) => error.is_not_found(),
        }
    }

    async fn judge(&self) -> Result<()> {
        let known_mistake = match self.declaration.verdict_for(&self.kind) {
            Verdict::Fits(_) => return Ok(()),
            Verdict::Wrong(mistake) => return Err(Error::invalid(mistake.clone())),
            Verdict::NeedsNewerServer(mistake) => Some(mistake),
            Verdict::Unknown => None,
        };
        let mut answer = self.ask_server().await;
        for pause in PAUSES {
            if matches!(answer, Ok(Answer::Fits | Answer::NeverPublished)) {
                break;
            }
            tokio::time::sleep(pause).await;
            answer = self.ask_server().await;
        }
        let view = self.declaration.type_name();
        match (answer?, known_mistake) {
            (Answer::Fits, _) => {}
            (Answer::Wrong(mistake), _) => return Err(Error::invalid(mistake)),
            (_, Some(mistake)) => return Err(Error::invalid(mistake.clone())),
            (Answer::NeverPublished, None) => {
                tracing::debug!(view, "Not checking a view on an in-memory server");
            }
            (Answer::NotPublished, None) => {
                tracing::warn!(
                    view,
                    kind = %self.kind,
                    "Cannot check a view's names, since the server shows no schema for its kind"
                );
            }
        }
        Ok(())
    }

    /// Every authenticated user may read this, by the role `system:discovery`.
    async fn ask_server(&self) -> Result<Answer> {
        let document: Document = match self.get(&Document::path(&self.kind)).await {
            Ok(document) => document,
            Err(Error::Api(status)) if status.reason == "NotModelled" => {
                return Ok(Answer::NeverPublished);
            }
            Err(error) if matches!(error.code(), Some(403 | 404)) => {
                return Ok(Answer::NotPublished);
            }
            Err(error) => return Err(error),
        };
        Ok(
            match self.declaration.check_against(&document, &self.kind) {
                Some(Ok(())) => Answer::Fits,
                Some(Err(mistake)) => Answer::Wrong(mistake),
                None => Answer::NotPublished,
            },
        )
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let call = Call::get(path_of(path.iter().copied())?).accept(Format::Json);
        Ok(from_json(&self.session.fetch(&call).await?.body)?)
    }
}

enum Answer {
    Fits,
    Wrong(String),
    NotPublished,
    /// The in-memory server has no schema of this version to wait for.
    NeverPublished,
}
