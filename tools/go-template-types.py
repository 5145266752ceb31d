#!/usr/bin/env python3
"""Prints the Go types of a pod template, as the reflection data of a kube-controller-manager binary (x86-64) has them.

    tools/go-template-types.py kube-controller-manager > crates/trimtab-controllers/src/workloads/daemonset/hash/types.txt
"""
import re
import struct
import sys

data = bytearray(open(sys.argv[1], "rb").read())
(table,), (size, count) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<HH", data, 0x3A)
sections = [struct.unpack_from("<IIQQQQ", data, table + size * index)[1:] for index in range(count)]
loaded = [(address, offset, length) for kind, flags, address, offset, length in sections if flags & 2 and kind == 1]


def place(address):
    return next(offset + address - start for start, offset, length in loaded if start <= address < start + length)


def read(shape, address):
    return struct.unpack_from("<" + shape, data, place(address))


def holders(address):
    """The addresses of the words that point at an address."""
    for found in re.finditer(re.escape(struct.pack("<Q", address)), data):
        yield from (start + found.start() - offset for start, offset, n in loaded if offset <= found.start() < offset + n)


def address_of(text):
    at = data.index(text)
    return next(start + at - offset for start, offset, length in loaded if offset <= at < offset + length)


def name_and_tag(address):
    at, parts = place(address), []
    tagged, at = data[at] & 2, at + 1
    for _ in range(2 if tagged else 1):
        length, at = (data[at], at + 1) if data[at] < 128 else (data[at] & 127 | data[at + 1] << 7, at + 2)
        parts.append(data[at : at + length].decode())
        at += length
    return parts[0], "".join(parts[1:])


# The field `Template` of DaemonSetSpec leads to the type, and that type's own name to the base of all names.
tag = b'json:"template" protobuf:"bytes,2,opt,name=template"'
field = address_of(b"\x03\x08Template" + bytes([len(tag)]) + tag)
root = read("Q", next(holders(field)) + 8)[0]
base = address_of(b"\x13*v1.PodTemplateSpec") - 1 - read("i", root + 40)[0]
POINTER, SLICE, MAP, STRUCT = 22, 23, 21, 25
SCALARS = {1: "bool", 5: "number", 6: "number", 24: "text"}
OPAQUE = {"resource.Quantity", "intstr.IntOrString", "v1.Time", "v1.FieldsV1"}
lines, seen = [], set()


def type_name(kind):
    name = name_and_tag(base + read("i", kind + 40)[0])[0]
    return name[1:] if read("B", kind + 20)[0] & 2 else name


def shape(kind):
    """How a value prints: `*`, `[]` or `{}` around a struct's name or a kind of scalar."""
    sort = read("B", kind + 23)[0] & 31
    if sort in (POINTER, SLICE, MAP):
        return {POINTER: "*", SLICE: "[]", MAP: "{}"}[sort] + shape(read("Q", kind + (56 if sort == MAP else 48))[0])
    if sort != STRUCT:
        return SCALARS[sort]
    name = type_name(kind)
    if name not in seen and name not in OPAQUE:
        seen.add(name)
        first, fields = read("QQ", kind + 56)
        block = [name]
        for index in range(fields):
            label, of = read("QQ", first + 24 * index)
            label, tags = name_and_tag(label)
            key = re.search(r'json:"([^",]*)', tags).group(1) or "-"
            block.append(f" {label} {key} {type_name(of)} {shape(of)}")
        lines.append("\n".join(block))
    return name


shape(root)
print("# Made by tools/go-template-types.py. Under each struct: field, JSON key (- for inline), Go type, shape.")
print("\n".join(sorted(lines)))
