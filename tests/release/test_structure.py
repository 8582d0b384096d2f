"""The rules that the code is arranged by."""

import graphlib
import re

import pytest

from harness import ROOT

CRATES = sorted(path.parent for path in ROOT.glob("crates/*/src"))


def named_from_the_root(text):
    """The first name of each path that starts with `crate::`, also within braces."""
    names = set(re.findall(r"\bcrate::(\w+)", text))
    for group in re.findall(r"\bcrate::\{([^;]*)\};", text):
        while (flatter := re.sub(r"\{[^{}]*\}", "", group)) != group:
            group = flatter
        names |= {part.split("::")[0].strip() for part in group.split(",")}
    return names


def imports(crate):
    """For each top-level module, the others that it names."""
    source = crate / "src"
    modules = {path.stem for path in source.iterdir()} - {"lib", "main"}
    root = "".join(path.read_text() for path in [*source.glob("lib.rs"), *source.glob("main.rs")])
    home = {
        name: module
        for module, names in re.findall(r"use (?:self::|crate::)?(\w+)::([^;]*);", root)
        for name in re.findall(r"\w+", names)
        if name not in modules
    }
    graph = {module: set() for module in modules}
    for path in source.rglob("*.rs"):
        parts = path.relative_to(source).with_suffix("").parts
        text = re.sub(r"//.*", "", path.read_text().split("#[cfg(test)]")[0])
        depth = len(parts) - (parts[-1] == "mod")
        names = named_from_the_root(re.sub(rf"(?<!:)(super::){{{depth}}}", "crate::", text))
        if parts[0] in modules:
            graph[parts[0]] |= {home.get(name, name) for name in names} & modules - {parts[0]}
    return graph


@pytest.mark.parametrize("crate", CRATES, ids=lambda crate: crate.name)
def test_no_modules_import_each_other_in_a_circle(crate):
    graph = imports(crate)
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_only_the_agents_start_knows_its_sources():
    graph = imports(ROOT / "crates/agent")
    assert {module for module, named in graph.items() if "sources" in named} == {"init"}
    assert graph["recorder"] == {"os", "settings"}


def test_the_manual_lists_every_warning_and_no_other():
    codes = re.findall(r'= "(.*)",', (ROOT / "crates/format/src/warning/code.rs").read_text())
    section = (ROOT / "docs/report.md").read_text().split("## Warnings")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, flags=re.MULTILINE)
    assert sorted(re.findall(r"`(.*?)`", " ".join(cells))) == sorted(codes)


def test_the_fuzzer_writes_every_kind_of_record():
    records = (ROOT / "crates/format/src/log/record.rs").read_text()
    kinds = set(re.findall(r"^    \d+ => (\w+)", records, re.MULTILINE))
    words = set(re.findall(r"\w+", (ROOT / "fuzz/src/script.rs").read_text()))
    assert "Estimated" in kinds
    assert kinds - words == set()
