"""Manifests: {path: "SIZE HASH"} for the files of a tree, and {"path/": ""} for empty folders."""

import hashlib


def describe(content):
    return f"{len(content)} {hashlib.sha256(content).hexdigest()[:16]}"


def manifest(root):
    return manifest_of(read_tree(root))


def manifest_of(tree):
    return {path: "" if path.endswith("/") else describe(content) for path, content in tree.items()}


def read_tree(root):
    """{path: content}, without Tracerelay's own files."""
    def listing(folder):
        return [path for path in sorted(folder.iterdir())
                if not path.name.startswith(".tracerelay-")]

    entries = {}
    paths = listing(root)
    for path in paths:
        if path.is_file():
            entries[str(path.relative_to(root))] = path.read_bytes()
        elif children := listing(path):
            paths += children
        else:
            entries[f"{path.relative_to(root)}/"] = b""
    return entries


def assert_same(found, expected, what):
    lines = [f"{path}: {found.get(path, 'missing')}, not {expected.get(path, 'missing')}"
             for path in sorted(found.keys() | expected.keys())
             if found.get(path) != expected.get(path)]
    if lines:
        raise AssertionError("\n".join([f"{what} differs in {len(lines)} paths:", *lines[:200]]))
