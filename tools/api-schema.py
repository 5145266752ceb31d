#!/usr/bin/env python3
"""Prints the schema of every stable built-in kind, from a kube-apiserver binary (x86-64).

    tools/api-schema.py kube-apiserver > crates/trimtab-api/src/schema/messages.txt
"""
import re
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


def stable_kinds():
    """A kind is known by its list, such as `v1.PodList`."""
    names = re.findall(rb"([\x05-\x7f])\*(v\d\.[A-Z]\w+)", program.data)
    for name in sorted({text[: length[0] - 1].decode() for length, text in names}):
        for of in program.structs(name) if name.endswith("List") else []:
            if program.package(of).startswith("k8s.io/api/"):
                items = [program.element(field) for label, _, field in program.fields(of) if label == "Items"]
                yield from (item for item in items if program.package(item) == program.package(of))


for kind in stable_kinds():
    shape(kind)
for api_version, kind in (other.split() for other in OTHERS.split(",")):
    group, _, version = api_version.rpartition("/")
    wanted = f"{group.split('.')[0] or 'core'}/{version}.{kind}"
    shape(next(of for of in program.structs(f"{version}.{kind}") if full_name(of) == wanted))
print("# Made by tools/api-schema.py. Under each message: field number, JSON key (- for inline), shape, options.")
print("\n".join(sorted(blocks)))
