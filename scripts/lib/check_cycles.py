"""Checks that no Rust files import each other in a circle.

Usage: check_cycles.py ROOT
"""

import re
import sys
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A path inside a crate, without the leading `crate`.
ItemPath = tuple[str, ...]

USE = re.compile(r"^(pub\S* )?use ([^;]*);", re.MULTILINE)
INNERMOST_GROUP = re.compile(r"([\w:]*)\{([^{}]*)\}")


@dataclass
class Module:
    file: Path
    imports: list[ItemPath]
    # Every name that a `use` brings in, with where it comes from.
    aliases: dict[str, ItemPath]


def flatten(tree: str) -> list[str]:
    """Turns `a::{b, c::{d, e}}` into `a::b`, `a::c::d` and `a::c::e`."""

    def expand(group: re.Match[str]) -> str:
        return ",".join(group[1] + part.strip() for part in group[2].split(",") if part.strip())

    while "{" in tree:
        tree = INNERMOST_GROUP.sub(expand, tree)
    return [path.split(" as ")[0].removesuffix("::self") for path in tree.split(",")]


def absolute(path: str, module: ItemPath, known: set[ItemPath]) -> ItemPath | None:
    """Returns None for a path in another crate."""
    first, *rest = path.split("::")
    if first == "crate":
        return tuple(rest)
    if first == "super":
        return absolute("::".join(["self", *rest] if rest[0] != "super" else rest), module[:-1], known)
    if first == "self":
        return (*module, *rest)
    return (*module, first, *rest) if (*module, first) in known else None


def read_crate(source: Path) -> dict[ItemPath, Module]:
    files: dict[ItemPath, Path] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if "tests" not in parts:
            files[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = file

    modules = {}
    for name, file in files.items():
        module = modules[name] = Module(file, [], {})
        for is_public, tree in USE.findall(file.read_text()):
            for path in filter(None, (absolute(each, name, set(files)) for each in flatten(tree))):
                module.aliases[path[-1]] = path
                if not is_public:
                    module.imports.append(path)
    return modules


def defining_module(path: ItemPath, modules: dict[ItemPath, Module]) -> ItemPath:
    """Follows re-exports to the module that defines an item."""
    if path in modules:
        return path
    parent = defining_module(path[:-1], modules)
    alias = modules[parent].aliases.get(path[-1])
    return defining_module(alias, modules) if alias and alias != path else parent


def find_cycle(modules: dict[ItemPath, Module]) -> list[Path]:
    graph = {
        name: {defining_module(path, modules) for path in module.imports} - {name}
        for name, module in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [modules[name].file for name in reversed(error.args[1])]
    return []


def main() -> None:
    cycles = [find_cycle(read_crate(source)) for source in sorted(Path(sys.argv[1]).glob("crates/*/src"))]
    problems = [" imports ".join(map(str, cycle)) for cycle in cycles if cycle]
    if problems:
        sys.exit("\n".join([*problems, "Move what they share to a file of its own."]))


if __name__ == "__main__":
    main()
