#!/usr/bin/env python3
"""Prints how a server-side apply merges the built-in kinds, where their patch merge keys do not say.

It reads the markers in a git clone of kubernetes/api:

    tools/merge-rules.py path/to/api v0.34.0 > crates/trimtab-world/src/fields/merge-rules.txt
"""
import re
import subprocess
import sys

repository, tag = sys.argv[1:]


def git(*arguments):
    return subprocess.check_output(["git", "-C", repository, *arguments], text=True)


def rule(markers, is_list):
    first = {name: values[0] for name, values in markers.items()}
    if not is_list:
        return first.get("structType") or first.get("mapType")
    by_patch = "keys=" + first.get("patchMergeKey", "") if "merge" in first.get("patchStrategy", "") else "atomic"
    keys = "keys=" + ",".join(sorted(markers.get("listMapKey", [])))
    by_apply = {"atomic": "atomic", "set": keys, "map": keys}.get(first.get("listType"), by_patch)
    return by_apply if by_apply != by_patch else None


# These two are defined in kubernetes/apimachinery.
rows = ["meta/v1.LabelSelector atomic", "meta/v1.OwnerReference atomic"]
for path in git("ls-tree", "-r", "--name-only", tag).split():
    if not re.fullmatch(r"\w+/v\d+/generated.proto", path) or path.startswith(("apidiscovery", "flowcontrol")):
        continue
    markers = {}
    for line in git("show", f"{tag}:{path}").splitlines():
        if marker := re.match(r"\s*// \+(\w+)=(\S+)", line):
            markers.setdefault(marker[1], []).append(marker[2])
            continue
        if message := re.match(r"message (\w+)", line):
            name = owner = path.removesuffix("/generated.proto") + "." + message[1]
        elif field := re.match(r"\s*(?:optional|repeated|map<).* (\w+) = \d+;", line):
            name = f"{owner}.{field[1]}"
        else:
            continue
        if found := rule(markers, line.split()[0] == "repeated"):
            rows.append(f"{name} {found}")
        markers = {}
print("# Made by tools/merge-rules.py. A message or a field, and how a server-side apply merges it.")
print("\n".join(sorted(rows)))
