//! Reads from a refusal which declaration is missing.
//!
//! It works on text, since an operator's error may wrap the server's in any type.

use trimtab_api::Kind;

use super::{Permission, Verb};

/// What to do about an error, if it is for want of a right. `granted` is what the code asks for
/// already, and `kinds` lends the advice a type's name.
pub fn advice(error: &str, granted: &[Permission], kinds: &[Kind]) -> Option<String> {
    // These two come from the admission plugin OwnerReferencesPermissionEnforcement.
    if error.contains("cannot set blockOwnerDeletion if an ownerReference refers to") {
        let rule = r#"Rule::on::<Owner>([Verb::Update]).subresource("finalizers")"#;
        return Some(format!("declare `{rule}` with the owner's type"));
    }
    if error.contains("cannot set an ownerRef on a resource you can't delete") {
        let rule = "Rule::on::<Child>([Verb::Delete]).allow_unused()";
        return Some(format!(
            "to change an object's owners, declare `{rule}` with its type"
        ));
    }
    if error.contains("is attempting to grant RBAC permissions not currently held") {
        return Some(to_grant_rights(error));
    }
    let wanted = denied(error)?;
    if granted.iter().any(|known| known.covers(&wanted)) {
        return Some(format!(
            "the code asks for `{wanted}`, so the installed role is outdated: apply the manifests"
        ));
    }
    let anywhere = |known: &Permission| Permission {
        namespace: None,
        ..known.clone()
    };
    let is_granted_elsewhere = granted.iter().any(|it| anywhere(it).covers(&wanted));
    let mut rule = rule_for(&wanted, kinds);
    if is_granted_elsewhere {
        rule += &match &wanted.namespace {
            Some(namespace) => format!(".in_namespace({namespace:?})"),
            None => ".in_all_namespaces()".into(),
        };
    }
    Some(format!("no rule allows `{wanted}`: declare `{rule}`"))
}

/// The server lets nobody hand out rights that they lack, unless they may `bind` or `escalate`.
fn to_grant_rights(error: &str) -> String {
    if error.contains("rolebindings.rbac.authorization.k8s.io") {
        let rule = r#"Rule::on::<ClusterRole>([Verb::Other("bind")]).named("ROLE")"#;
        format!("to bind a role whose rights the operator lacks, declare `{rule}`, or so on `Role`")
    } else {
        let rule = r#"Rule::on::<Role>([Verb::Other("escalate")])"#;
        format!(
            "to write a role with rights that the operator lacks, declare those rights, or \
             `{rule}`, or so on `ClusterRole`"
        )
    }
}

/// Reads `pods "a" is forbidden: User "u" cannot get resource "pods/log" in API group "" in the
/// namespace "n"`. The name and the namespace may be missing.
fn denied(error: &str) -> Option<Permission> {
    let (object, rest) = error.split_once("forbidden: User \"")?;
    let (_, rest) = rest.split_once("\" cannot ")?;
    let (verb, rest) = rest.split_once(" resource \"")?;
    let (resource, rest) = rest.split_once("\" in API group \"")?;
    let (group, rest) = rest.split_once('"')?;
    let namespace = rest
        .strip_prefix(" in the namespace \"")
        .and_then(|rest| rest.split('"').next());
    let name = object
        .strip_suffix("\" is ")
        .and_then(|object| object.rsplit('"').next());
    Some(Permission {
        namespace: namespace.map(Into::into),
        group: group.into(),
        resource: resource.into(),
        name: name.map(Into::into),
        verb: verb.into(),
        declared_by: None,
    })
}

/// The code of a rule that allows this in its default namespaces.
fn rule_for(wanted: &Permission, kinds: &[Kind]) -> String {
    let (plural, subresource) = wanted.split_resource();
    let is_wanted = |kind: &&Kind| kind.plural() == plural && kind.group() == wanted.group;
    let type_name = match kinds.iter().find(is_wanted) {
        Some(kind) => kind.name().to_owned(),
        None => format!("/* the type of {plural} */"),
    };
    let mut verbs = Verb::OF_REQUESTS.into_iter();
    let verb = match verbs.find(|verb| verb.as_str() == wanted.verb) {
        Some(verb) => format!("{verb:?}"),
        None => format!("Other({:?})", wanted.verb),
    };
    let rule = format!("Rule::on::<{type_name}>([Verb::{verb}])");
    match subresource {
        "" => rule,
        _ => format!("{rule}.subresource({subresource:?})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rbac::{Namespaces, Rule};

    const SETS: Kind = Kind::namespaced("apps/v1", "StatefulSet", "statefulsets");

    #[test]
    fn a_refusal_names_the_declaration_that_would_allow_it() {
        let in_shop = Namespaces::Only(vec!["shop".into()]);
        let granted = Rule::on_kind(SETS, [Verb::Patch]).permissions(&in_shop, None);
        let set = |verb: &str, resource: &str, namespace: &str| {
            format!(
                "cannot resize: statefulsets.apps \"db\" is forbidden: User \"u\" cannot {verb} \
                 resource \"{resource}\" in API group \"apps\" in the namespace \"{namespace}\""
            )
        };
        let nodes = "nodes is forbidden: User \"u\" cannot list resource \"nodes\" in API group \
                     \"\" at the cluster scope";
        let granting = |resource: &str| {
            format!(
                "{resource}.rbac.authorization.k8s.io \"a\" is forbidden: user \"u\" (groups=[]) \
                 is attempting to grant RBAC permissions not currently held:"
            )
        };
        for (error, expected) in [
            (granting("rolebindings"), "\"bind\""),
            (granting("clusterrolebindings"), "\"bind\""),
            (granting("roles"), "\"escalate\""),
            (
                set("patch", "statefulsets/scale", "shop"),
                "no rule allows `patch statefulsets.apps/db --subresource=scale -n shop`: declare \
                 `Rule::on::<StatefulSet>([Verb::Patch]).subresource(\"scale\")`",
            ),
            (
                set("patch", "statefulsets", "bank"),
                "`Rule::on::<StatefulSet>([Verb::Patch]).in_namespace(\"bank\")`",
            ),
            (set("patch", "statefulsets", "shop"), "role is outdated"),
            (
                nodes.into(),
                "`list nodes`: declare `Rule::on::</* the type of nodes */>([Verb::List])`",
            ),
        ] {
            let advice = advice(&error, &granted, &[SETS]).unwrap();
            assert!(advice.contains(expected), "{advice}");
        }
        let quota = "pods \"a\" is forbidden: exceeded quota: small";
        assert_eq!(advice(quota, &granted, &[]), None);
    }
}
