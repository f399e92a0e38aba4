"""Checks the source's structure: python3 tests/layers.py [ROOT]

- A top-level folder includes only those that the Layers table of docs/architecture.md allows it.
- In every folder, the sub-folders and the folder's own files (taken as one) have no include cycle.
- No include cycle has more than LARGEST_CYCLE modules. A module is x.c with x.h.
- No two structs share a tag.
"""

import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ARCHITECTURE = "docs/architecture.md"
NOT_SOURCE = {"bench", "build", "examples", "tests"}
LARGEST_CYCLE = 6

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", re.S)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.M)
STRUCT = re.compile(r"\bstruct\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\{")


@dataclass(frozen=True)
class Include:
    file: Path
    line: int
    header: Path

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: includes {self.header}"


Sources = dict[Path, str]
# For each pair of parts, the includes that lead from the first to the second.
Graph = dict[tuple[str, str], list[Include]]


def without_comments(text: str) -> str:
    """Keeps the line numbers."""
    return COMMENT_OR_LITERAL.sub(
        lambda match: "\n" * match[0].count("\n") if match[0][0] == "/" else match[0], text
    )


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def read_sources(root: Path) -> Sources:
    folders = [path for path in root.glob("[!.]*/") if path.name not in NOT_SOURCE]
    paths = itertools.chain(root.glob("*.[ch]"), *(path.rglob("*.[ch]") for path in folders))
    return {path.relative_to(root): without_comments(path.read_text()) for path in sorted(paths)}


def find_includes(root: Path, sources: Sources) -> Iterator[Include]:
    for file, text in sources.items():
        for match in INCLUDE.finditer(text):
            beside = [file.parent / match[1]] if match[0].endswith('"') else []
            for header in *beside, Path(match[1]):
                if (root / header).is_file():
                    yield Include(file, line_of(match), Path(os.path.normpath(header)))
                    break


def read_table(root: Path) -> dict[str, set[str]]:
    """The folders in the first table under "## Layers", and what each may include."""
    text = (root / ARCHITECTURE).read_text()
    section = re.search(r"^## Layers\n(.*?)(^## |\Z)", text, re.M | re.S)
    table = section and re.search(r"(^\|.*\n?)+", section[1], re.M)
    rows = re.findall(r"^\| *`(\w+)/` *\|.*\|(.*)\| *$", table[0] if table else "", re.M)
    return {folder: set(re.findall(r"`(\w+)/?`", allowed)) for folder, allowed in rows}


def report(title: str, details: list[str] | list[Include]) -> str:
    return "\n    ".join([title, *map(str, details)])


def check_table(root: Path, sources: Sources, includes: list[Include]) -> Iterator[str]:
    table = read_table(root)
    folders = {file.parts[0] for file in sources if len(file.parts) > 1}
    for folder in sorted(folders - table.keys()):
        yield f"{folder}/ has no row in the Layers table of {ARCHITECTURE}"
    for folder in sorted(table.keys() - folders):
        yield f"{folder}/ has a row in the Layers table of {ARCHITECTURE}, and no source"
    for folder, allowed in table.items():
        own = [each for each in includes if each.file.parts[0] == folder]
        if wrong := [each for each in own if each.header.parts[0] not in {folder, *allowed}]:
            names = ", ".join(sorted(allowed)) or "nothing else"
            yield report(f"{ARCHITECTURE} lets {folder}/ include {names}", wrong)


def find_cycles(graph: Graph) -> list[list[str]]:
    """The largest groups of parts that all reach each other."""
    successors = defaultdict(set)
    for start, end in graph:
        successors[start].add(end)

    def reached_from(start: str) -> set[str]:
        reached, fresh = set(), {start}
        while fresh:
            reached |= fresh
            fresh = {end for part in fresh for end in successors.get(part, ())} - reached
        return reached

    reach = {part: reached_from(part) for part in successors}
    groups = {frozenset(b for b in reach[a] if a in reach.get(b, ())) for a in reach}
    return sorted(sorted(group) for group in groups if len(group) > 1)


def describe_cycle(graph: Graph, cycle: list[str]) -> list[str]:
    """The rarest directions come first, since they are usually the wrong ones."""
    edges = [edge for edge in itertools.permutations(cycle, 2) if edge in graph]
    lines = []
    for edge in sorted(edges, key=lambda edge: len(graph[edge])):
        shown, more = graph[edge][:5], len(graph[edge]) - 5
        lines += map(str, shown)
        if more > 0:
            lines.append(f"    and {more} more from {edge[0]} to {edge[1]}")
    return lines


def check_folders(includes: list[Include]) -> Iterator[str]:
    def part_holding(file: Path, folder: Path) -> str:
        below = file.relative_to(folder).parts
        return f"{folder / below[0]}/" if len(below) > 1 else str(folder / "*.[ch]")

    # An include joins two parts of just one folder, so one graph serves for all folders.
    graph: Graph = defaultdict(list)
    for each in includes:
        folder = Path(os.path.commonpath([each.file.parent, each.header.parent]))
        graph[part_holding(each.file, folder), part_holding(each.header, folder)].append(each)
    for cycle in find_cycles(graph):
        yield report(f"these include each other: {', '.join(cycle)}", describe_cycle(graph, cycle))


def check_modules(includes: list[Include]) -> Iterator[str]:
    graph: Graph = defaultdict(list)
    for each in includes:
        graph[str(each.file.with_suffix("")), str(each.header.with_suffix(""))].append(each)
    for cycle in find_cycles(graph):
        if len(cycle) > LARGEST_CYCLE:
            title = f"an include cycle has {len(cycle)} modules, more than {LARGEST_CYCLE}"
            yield report(f"{title}: {', '.join(cycle)}", describe_cycle(graph, cycle))


def check_tags(sources: Sources) -> Iterator[str]:
    places = defaultdict(list)
    for file, text in sources.items():
        for match in STRUCT.finditer(COMMENT_OR_LITERAL.sub('""', text)):
            places[match[1]].append(f"{file}:{line_of(match)}")
    for tag, found in sorted(places.items()):
        if len(found) > 1:
            yield report(f"struct {tag} is defined {len(found)} times", found)


def main(root: Path) -> int:
    sources = read_sources(root)
    includes = list(find_includes(root, sources))
    faults = [
        *check_table(root, sources, includes),
        *check_folders(includes),
        *check_modules(includes),
        *check_tags(sources),
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]))
