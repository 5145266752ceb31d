//! The format in which trimtab asks for each answer: protobuf, JSON, or metadata alone.
//!
//! The audit log has no headers. So trimtab starts, and rolls one Deployment, behind a proxy on a
//! small cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::{Method, Uri, header};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use trimtab_testenv::{FaultProxy, RequestInfo};

use crate::cluster::Cluster;
use crate::manager::Contender;
use crate::shape::{self, Layout, Shape};
use crate::{scenarios, step};

/// What trimtab asks for unless it has a reason not to.
const USUAL: &str = "application/vnd.kubernetes.protobuf,application/json";

/// Each class of request that was seen, with its `Accept` header.
#[derive(Default)]
pub struct Formats(Vec<(Class, String)>);

#[derive(PartialEq)]
struct Class {
    verb: String,
    /// The resource and subresource, or else the path.
    target: String,
    field_selector: Option<String>,
}

impl Class {
    fn of(method: &Method, uri: &Uri) -> Self {
        let info = RequestInfo::of(method, uri);
        let mut parameters = uri.query().unwrap_or_default().split('&');
        let selector = parameters.find_map(|it| it.strip_prefix("fieldSelector="));
        Self {
            verb: info.verb,
            target: match &*info.resource {
                "" => uri.path().into(),
                resource => format!("{resource}/{}", info.subresource),
            },
            field_selector: selector.map(Into::into),
        }
    }
}

impl Formats {
    pub async fn rehearse(trimtab: &Contender) -> Result<Self> {
        let shape = Shape::of(20, Layout::Spread);
        let cluster = Cluster::start(shape.nodes, None).await?;
        cluster.create_originals(&shape).await?;
        let _step = step("floor: learning the formats that trimtab asks for", 0);
        let formats = Arc::new(Mutex::new(Self::default()));
        let proxy = FaultProxy::start(&cluster.plane).await?;
        let learner = formats.clone();
        proxy.observe(move |request| learner.lock().learn(request));
        let kubeconfig = proxy.kubeconfig(cluster.plane.manager_kubeconfig())?;
        let flag = format!("--kubeconfig={}", kubeconfig.display());
        let manager = trimtab.start(&cluster.plane, &[&flag]).await?;
        let rehearsal = async {
            let bar = ProgressBar::hidden();
            cluster.rolled_out(shape::ROLLED, &bar).await;
            scenarios::release(&cluster, &shape).await?;
            cluster.rolled_out(shape::ROLLED, &bar).await;
            // Some watches open late.
            let mut known = 0;
            while known < formats.lock().0.len() {
                known = formats.lock().0.len();
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Ok(())
        };
        manager.achieve(rehearsal).await?;
        Ok(std::mem::take(&mut *formats.lock()))
    }

    pub(super) fn learn<B>(&mut self, request: &http::Request<B>) {
        let class = Class::of(request.method(), request.uri());
        let accept = request.headers().get(header::ACCEPT);
        let accept = accept.and_then(|value| value.to_str().ok());
        if self.0.iter().all(|(known, _)| *known != class) {
            self.0.push((class, accept.unwrap_or("*/*").into()));
        }
    }

    /// The `Accept` header of the most similar request.
    pub fn accept(&self, method: &Method, uri: &str) -> Result<String> {
        let class = Class::of(method, &uri.parse()?);
        let similar = self
            .0
            .iter()
            .filter(|(known, _)| known.verb == class.verb && known.target == class.target);
        let best = similar.min_by_key(|(known, _)| {
            let is_same = known.field_selector == class.field_selector;
            (!is_same, known.field_selector.is_some())
        });
        Ok(best.map_or(USUAL, |(_, accept)| accept.as_str()).into())
    }
}
