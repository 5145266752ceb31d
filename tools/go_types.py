"""Reads Go's types from the reflection data of a Kubernetes program (x86-64)."""
import re
import struct

BOOL, INT32, INT64, BYTE, MAP, POINTER, SLICE, STRING, STRUCT = 1, 5, 6, 8, 21, 22, 23, 24, 25


class Program:
    """A type is given by its address."""

    def __init__(self, path):
        self.data = open(path, "rb").read()
        (table,) = struct.unpack_from("<Q", self.data, 0x28)
        size, count = struct.unpack_from("<HH", self.data, 0x3A)
        sections = [struct.unpack_from("<IIQQQQ", self.data, table + size * at)[1:] for at in range(count)]
        self.loaded = [rest for kind, flags, *rest in sections if flags & 2 and kind == 1]
        # The field `Template` of DaemonSetSpec leads to its type, and that type's name to the base of all names.
        tag = b'json:"template" protobuf:"bytes,2,opt,name=template"'
        field = next(self.find(b"\x03\x08Template" + bytes([len(tag)]) + tag))
        self.pod_template = self.read("Q", next(self.find(struct.pack("<Q", field))) + 8)
        self.base = next(self.find(b"\x13*v1.PodTemplateSpec")) - 1 - self.read("i", self.pod_template + 40)

    def offset(self, address):
        return next(at + address - start for start, at, length in self.loaded if start <= address < start + length)

    def read(self, shape, address):
        return struct.unpack_from("<" + shape, self.data, self.offset(address))[0]

    def find(self, text):
        """The addresses at which these bytes lie."""
        for found in re.finditer(re.escape(text), self.data):
            yield from (start + found.start() - at for start, at, n in self.loaded if at <= found.start() < at + n)

    def name_and_tag(self, address):
        at, parts = self.offset(address), []
        tagged, at = self.data[at] & 2, at + 1
        for _ in range(2 if tagged else 1):
            first, second = self.data[at : at + 2]
            length, at = (first, at + 1) if first < 128 else (first & 127 | second << 7, at + 2)
            parts.append(self.data[at : at + length].decode())
            at += length
        return parts[0], "".join(parts[1:])

    def name(self, of):
        name = self.name_and_tag(self.base + self.read("i", of + 40))[0]
        return name[1:] if self.read("B", of + 20) & 2 else name

    def kind(self, of):
        return self.read("B", of + 23) & 31

    def element(self, of):
        """What a pointer, a slice or a map holds."""
        return self.read("Q", of + (56 if self.kind(of) == MAP else 48))

    def package(self, of):
        """The import path of a named struct."""
        return self.name_and_tag(self.base + self.read("i", of + 80))[0]

    def fields(self, of):
        """The name, the tags and the type of each field of a struct."""
        first = self.read("Q", of + 56)
        for at in range(first, first + 24 * self.read("Q", of + 64), 24):
            name, tags = self.name_and_tag(self.read("Q", at))
            yield name, dict(re.findall(r'(\w+):"([^"]*)"', tags)), self.read("Q", at + 8)

    def structs(self, name):
        """The structs with a name such as `v1.Pod`, of whatever package."""
        text = ("*" + name).encode()
        for place in self.find(bytes([len(text)]) + text):
            for holder in self.find(struct.pack("<i", place - 1 - self.base)):
                of = holder - 40
                if of % 8 == 0 and of >= self.base and self.kind(of) == STRUCT and self.read("B", of + 20) & 1:
                    yield of
