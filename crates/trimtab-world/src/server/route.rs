//! Leads each request to its verb.

use std::sync::Arc;

use http::{StatusCode, header};
use trimtab_api::Kind;

use super::{
    call::Call,
    reply::{Form, Reply},
    state::State,
    subresources,
};
use crate::{Error, RequestInfo, Result, resources::Resource};

impl State {
    pub(super) fn route(&mut self, call: &Call<'_>) -> Result<Reply> {
        let RequestInfo {
            verb,
            subresource,
            namespace,
            name,
            ..
        } = &call.info;
        if call.info.resource.is_empty() {
            return self.discover(call);
        }
        let resource = &self.resource_of(call)?;
        let form = Form::accepted(call, resource);
        let ok = StatusCode::OK;
        let created = StatusCode::CREATED;
        let subresource = match subresource.as_str() {
            "" => "",
            _ if resource.is_permissive && verb == "create" => {
                self.stored(resource, namespace, name)?;
                return Ok(form.document(created, call.body()?));
            }
            _ if resource.is_permissive => "",
            modelled if resource.has(modelled) => modelled,
            "scale" if resource.custom_version()["subresources"]["scale"].is_object() => {
                return Err(Error::not_modelled("the scale of a custom resource"));
            }
            // This is what a real server says of a subresource that a definition lacks.
            _ if resource.message.is_none() => return Err(Error::not_found(&resource.kind, name)),
            other => return Err(Error::not_modelled(format!("{}/{other}", resource.id))),
        };
        let stored = || self.stored(resource, namespace, name);
        Ok(match (verb.as_str(), subresource) {
            ("list", "") => self.list(resource, call)?,
            ("watch", "") if name.is_empty() => self.watch(resource, call)?,
            ("get", "" | "status") => form.object(ok, &*stored()?),
            ("get", "scale") => form.document(ok, subresources::scale_of(&*stored()?)),
            ("create", "") if name.is_empty() => {
                form.object(created, &*self.answer_create(resource, call)?)
            }
            ("create", "binding") => form.document(created, self.bind(resource, call)?),
            ("create", "eviction") => form.document(created, self.evict(resource, call)?),
            ("create", "token") => {
                form.document(created, subresources::token(&*stored()?, call.body()?))
            }
            ("patch", "scale") if call.is_apply() => {
                return Err(Error::not_modelled("an apply to a scale"));
            }
            ("update" | "patch", "scale") => form.document(ok, self.rescale(resource, call)?),
            ("update", "" | "status" | "finalize") => {
                form.object(ok, &*self.replace(resource, subresource, call)?)
            }
            ("patch", "" | "status") => {
                let (code, object) = if call.is_apply() && !resource.is_permissive {
                    self.apply(resource, subresource, call)?
                } else {
                    self.patch(resource, subresource, call)?
                };
                form.object(code, &object)
            }
            ("delete", "") => self.answer_delete(resource, call)?,
            ("deletecollection", "") => self.delete_collection(resource, call)?,
            _ => {
                let message = "the server does not allow this method on the requested resource";
                return Err(Error::new(405, "MethodNotAllowed", message));
            }
        })
    }

    fn resource_of(&self, call: &Call<'_>) -> Result<Arc<Resource>> {
        let info = &call.info;
        let is_namespaced = !info.namespace.is_empty();
        let kind = Kind::new(
            info.api_version.clone(),
            "",
            info.resource.clone(),
            is_namespaced,
        );
        let resource = self.resource(&kind)?;
        if resource.is_permissive {
            return Ok(resource);
        }
        call.check_parameters()?;
        if call.header(header::ACCEPT).contains("as=Table") {
            return Err(Error::not_modelled("tables"));
        }
        let spans_namespaces = !is_namespaced && matches!(info.verb.as_str(), "list" | "watch");
        if resource.kind.is_namespaced() != is_namespaced && !spans_namespaces {
            return Err(Error::new(
                404,
                "NotFound",
                "the server could not find the requested resource",
            ));
        }
        Ok(resource)
    }
}
