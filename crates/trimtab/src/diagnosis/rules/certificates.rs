//! CertificateSigningRequests.

use super::{BRIEF, Judge, USUAL, assessment::Assessment, control_plane::manager_outage};
use crate::{
    diagnosis::{code::Code, object::Object},
    text::excerpt,
};

pub fn request(judge: &Judge<'_>, request: &Object) -> Assessment {
    if !request.text("/status/certificate").is_empty() {
        return Assessment::fine("its certificate is issued");
    }
    if let Some(end) = request.met("Denied").or(request.met("Failed")) {
        let is_denied = end.r#type == "Denied";
        let what = if is_denied {
            "was denied"
        } else {
            "could not be signed"
        };
        let cause = request
            .cause(Code::RequestDenied, what)
            .detail(&end.account());
        let cause = cause
            .since(end.last_transition_time)
            .next("make a new request");
        // A denial is somebody's decision, and no fault.
        return Assessment::from(cause).routine_if(is_denied);
    }
    let signer = excerpt(request.text("/spec/signerName"));
    let Some(approval) = request.met("Approved") else {
        let what = format!("waits for approval, for the signer {signer}");
        let cause = request
            .cause(Code::AwaitsApproval, what)
            .kubectl("describe");
        let cause =
            cause.next("check who asks, and then use `kubectl certificate approve` or `deny`");
        return judge.wait(cause, request.meta.created(), USUAL).into();
    };
    if let Some(outage) = manager_outage(judge).filter(|_| signer.starts_with("kubernetes.io/")) {
        return outage.into();
    }
    let cause = request.cause(Code::AwaitsSigner, format!("waits for the signer {signer}"));
    let cause = cause.next("check that this signer runs, and has its key");
    let since = approval.last_transition_time.unwrap_or(request.touched());
    judge.wait(cause, since, BRIEF).into()
}
