#!/usr/bin/env python3
"""Prints the schema of the kinds that trimtab-world serves, from a kube-apiserver binary (x86-64).

    cd crates/trimtab-world/src
    ../../../tools/api-schema.py kube-apiserver resources.txt > schema/messages.txt
"""
import sys

import go_types as go

PREFIXES = {go.POINTER: "*", go.SLICE: "[]", go.MAP: "{}"}
SCALARS = {go.BOOL: "bool", go.INT32: "int", go.INT64: "int", go.STRING: "string"}
# These have a JSON form of their own.
SPECIAL = {
    "v1.Time": "time",
    "v1.MicroTime": "microtime",
    "resource.Quantity": "quantity",
    "intstr.IntOrString": "intorstring",
    "runtime.RawExtension": "json",
    "v1.FieldsV1": "json",
    "v1.ExtraValue": "strings",
}
# The bodies of requests and answers that are no resource's kind.
OTHERS = """meta.k8s.io/v1 Status, meta.k8s.io/v1 DeleteOptions, meta.k8s.io/v1 PartialObjectMetadata, meta.k8s.io/v1 ListMeta,
autoscaling/v1 Scale, policy/v1 Eviction, v1 Binding, authentication.k8s.io/v1 TokenRequest"""
program = go.Program(sys.argv[1])
blocks, seen = [], set()


def full_name(of):
    """Such as `apps/v1.Deployment`."""
    return "/".join(program.package(of).split("/")[-2:]) + "." + program.name(of).split(".")[1]


def shape(of):
    kind = program.kind(of)
    if program.name(of) in SPECIAL:
        return SPECIAL[program.name(of)]
    if kind == go.SLICE and program.kind(program.element(of)) == go.BYTE:
        return "bytes"
    if kind in PREFIXES:
        return PREFIXES[kind] + shape(program.element(of))
    if kind != go.STRUCT:
        return SCALARS[kind]
    name = full_name(of)
    if name not in seen:
        seen.add(name)
        fields = [describe(tags, field) for label, tags, field in program.fields(of) if label != "TypeMeta"]
        blocks.append("\n ".join([name] + [line for _, line in sorted(fields)]))
    return name


def describe(tags, of):
    key, *options = tags["json"].split(",")
    number = int(tags["protobuf"].split(",")[1])
    words = [str(number), key or "-", shape(of)]
    words += [option for option in options if option in ("omitempty", "omitzero")]
    if "merge" in tags.get("patchStrategy", ""):
        words.append("merge=" + tags.get("patchMergeKey", ""))
    return number, " ".join(words)


rows = [line.split() for line in open(sys.argv[2]) if line.strip() and line[0] != "#" and "schemaless" not in line]
for api_version, kind, *_ in rows + [other.split() for other in OTHERS.split(",")]:
    group, _, version = api_version.rpartition("/")
    wanted = f"{group.split('.')[0] or 'core'}/{version}.{kind}"
    shape(next(of for of in program.structs(f"{version}.{kind}") if full_name(of) == wanted))
print("# Made by tools/api-schema.py. Under each message: field number, JSON key (- for inline), shape, options.")
print("\n".join(sorted(blocks)))
