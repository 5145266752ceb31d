#!/usr/bin/env python3
"""Prints the Go types of a pod template, as the reflection data of a kube-controller-manager binary (x86-64) has them.

    tools/go-template-types.py kube-controller-manager > crates/trimtab-controllers/src/workloads/daemonset/hash/types.txt
"""
import sys

import go_types as go

PREFIXES = {go.POINTER: "*", go.SLICE: "[]", go.MAP: "{}"}
SCALARS = {go.BOOL: "bool", go.INT32: "number", go.INT64: "number", go.STRING: "text"}
OPAQUE = {"resource.Quantity", "intstr.IntOrString", "v1.Time", "v1.FieldsV1"}
program = go.Program(sys.argv[1])
blocks, seen = [], set()


def shape(of):
    """How a value prints: `*`, `[]` or `{}` around a struct's name or a kind of scalar."""
    kind = program.kind(of)
    if kind in PREFIXES:
        return PREFIXES[kind] + shape(program.element(of))
    if kind != go.STRUCT:
        return SCALARS[kind]
    name = program.name(of)
    if name not in seen and name not in OPAQUE:
        seen.add(name)
        block = [name]
        for label, tags, field in program.fields(of):
            key = tags["json"].split(",")[0] or "-"
            block.append(f" {label} {key} {program.name(field)} {shape(field)}")
        blocks.append("\n".join(block))
    return name


shape(program.pod_template)
print("# Made by tools/go-template-types.py. Under each struct: field, JSON key (- for inline), Go type, shape.")
print("\n".join(sorted(blocks)))
