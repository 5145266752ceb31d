//! The addresses and node ports of Services. They are data only: nothing listens on them.

use std::{collections::BTreeSet, net::Ipv4Addr, ops::RangeInclusive};

use serde_json::{Value, json};

use crate::{
    Error, Result,
    json::{int, items, remove, set_default, text},
    store::Store,
};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 1, 0);
const NODE_PORTS: RangeInclusive<i64> = 30000..=32767;
const ADDRESS_FIELDS: [&str; 4] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];

/// Gives a Service what its type needs and it lacks.
pub fn allocate(service: &mut Value, store: &Store) -> Result<()> {
    if service["spec"]["type"] == "ExternalName" {
        return Ok(());
    }
    allocate_address(&mut service["spec"], store)?;
    allocate_node_ports(service, store)
}

/// An update keeps what was allocated, as far as the new type has a use for it.
pub fn carry_over(old: &Value, new: &mut Value) {
    let (before, spec) = (&old["spec"], &mut new["spec"]);
    let mut unused = Vec::new();
    if spec["type"] == "ExternalName" {
        unused.extend(ADDRESS_FIELDS);
        unused.push("internalTrafficPolicy");
    } else {
        for field in ADDRESS_FIELDS {
            set_default(&mut spec[field], before[field].clone());
        }
    }
    if spec["type"] != "LoadBalancer" {
        unused.extend(["allocateLoadBalancerNodePorts", "healthCheckNodePort"]);
    } else if spec["externalTrafficPolicy"] == "Local" {
        let port = before["healthCheckNodePort"].clone();
        set_default(&mut spec["healthCheckNodePort"], port);
    }
    let keeps_node_ports = has_node_ports(spec);
    if !keeps_node_ports && has_node_ports(before) {
        unused.push("externalTrafficPolicy");
    }
    for field in unused {
        remove(spec, field);
    }
    for port in spec["ports"].as_array_mut().into_iter().flatten() {
        let mut earlier = items(&before["ports"]).iter();
        match earlier.find(|it| it["name"] == port["name"]) {
            _ if !keeps_node_ports => remove(port, "nodePort"),
            Some(same) => set_default(&mut port["nodePort"], same["nodePort"].clone()),
            None => {}
        }
    }
}

fn has_node_ports(spec: &Value) -> bool {
    matches!(text(&spec["type"]), "NodePort" | "LoadBalancer")
}

fn allocate_address(spec: &mut Value, store: &Store) -> Result<()> {
    let is_headless = spec["clusterIP"] == "None";
    if is_headless && spec["selector"].is_null() {
        set_default(&mut spec["ipFamilyPolicy"], "RequireDualStack");
        set_default(&mut spec["ipFamilies"], json!(["IPv4", "IPv6"]));
    }
    set_default(&mut spec["ipFamilyPolicy"], "SingleStack");
    set_default(&mut spec["ipFamilies"], json!(["IPv4"]));
    if spec["clusterIP"].is_null() {
        if spec["ipFamilyPolicy"] != "SingleStack" || spec["ipFamilies"][0] != "IPv4" {
            return Err(Error::not_modelled("an IPv6 address for a Service"));
        }
        // No version comes twice, so no address does.
        let offset = u32::try_from(store.version()).unwrap_or_default();
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits().saturating_add(offset));
        spec["clusterIP"] = address.to_string().into();
    }
    let only = json!([spec["clusterIP"]]);
    set_default(&mut spec["clusterIPs"], only);
    Ok(())
}

fn allocate_node_ports(service: &mut Value, store: &Store) -> Result<()> {
    if !has_node_ports(&service["spec"]) {
        return Ok(());
    }
    let stored = store.all("services", "").map(|other| &***other);
    let mut taken = BTreeSet::new();
    for spec in stored.chain([&*service]).map(|it| &it["spec"]) {
        taken.insert(int(&spec["healthCheckNodePort"]));
        taken.extend(items(&spec["ports"]).iter().map(|it| int(&it["nodePort"])));
    }
    let mut free = NODE_PORTS.filter(|port| !taken.contains(port));
    let mut fill = |field: &mut Value| {
        if field.is_null() {
            let full = || Error::new(500, "InternalError", "the range of node ports is full");
            *field = free.next().ok_or_else(full)?.into();
        }
        Ok::<_, Error>(())
    };
    let spec = &mut service["spec"];
    if spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local" {
        fill(&mut spec["healthCheckNodePort"])?;
    }
    if spec["allocateLoadBalancerNodePorts"] != false {
        for port in spec["ports"].as_array_mut().into_iter().flatten() {
            fill(&mut port["nodePort"])?;
        }
    }
    Ok(())
}
