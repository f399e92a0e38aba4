"""tests/layers.py, on made-up trees."""

import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.direct

ARCHITECTURE = """
| `low/` | a table of another section | `high` |

## Layers

| Path | Its one job | May use |
|---|---|---|
| `main.c` | `main` | all |
| `high/` | uses `low` | `low` |
| `side/` | is not `high` | `low` |
| `low/` | is below `high` | |

| `side/` | a second table | `high` |
"""


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def ring(size):
    """Modules whose sources include the next one's header."""
    headers = {f"low/m{i}.h": "" for i in range(size)}
    return headers | {f"low/m{i}.c": including(f"low/m{(i + 1) % size}.h") for i in range(size)}


CLEAN = {
    "docs/architecture.md": ARCHITECTURE,
    "main.c": including("high/top.h", "side/side.h"),
    "high/top.h": including("high/a/a.h", "high/b/b.h", "low/low.h"),
    "high/a/a.h": including("high/a/deep/deep.h", "high/b/b.h"),
    "high/a/deep/deep.h": "struct point;\nstruct point *origin(void);\n",
    "high/b/b.h": including("high/c/c.h"),
    "high/c/c.h": '/* struct point {\n#include "high/top.h" */ char *s = "struct point {";\n',
    "side/side.h": "#include <stdio.h>\n",
    "low/low.h": "struct point {\n    int x;\n};\n",
    "tests/test.c": including("high/top.h") + "struct point {};\n",
    "bench/bench.c": "struct point {};\n",
    **ring(6),
}

FAULTS = {
    "against the table": (
        {"side/x.c": "\n" + including("high/top.h")},
        ["lets side/ include low", "side/x.c:2: includes high/top.h"],
    ),
    "by a relative path": (
        {"side/x.c": including("../high/top.h")},
        ["side/x.c:1: includes high/top.h"],
    ),
    "in angle brackets": (
        {"side/x.c": "#include <high/top.h>\n"},
        ["side/x.c:1: includes high/top.h"],
    ),
    "a folder without a row": ({"new/x.c": ""}, ["new/ has no row"]),
    "a row without a folder": (
        {"docs/architecture.md": ARCHITECTURE.replace("| `main.c`", "| `gone/`")},
        ["gone/ has a row"],
    ),
    "no table": ({"docs/architecture.md": "## Other\n"}, ["high/ has no row"]),
    "three sub-folders": (
        {"high/c/x.c": including("high/a/deep/deep.h")},
        ["each other: high/a/, high/b/, high/c/\n", "high/c/x.c:1: includes high/a/deep/deep.h"],
    ),
    "a sub-folder and its parent's files": (
        {"high/a/other.h": "", "high/a/deep/x.c": including("high/a/other.h")},
        ["each other: high/a/*.[ch], high/a/deep/\n", "x.c:1: includes high/a/other.h"],
    ),
    "seven modules": (ring(7), ["7 modules", "low/m6.c:1: includes low/m0.h"]),
    "a shared tag": (
        {"side/x.c": "/*\n*/\nstatic struct point\n{\n} here;\n"},
        ["struct point is defined 2 times", "low/low.h:1", "side/x.c:3"],
    ),
}


def check(local, files, status):
    for name, text in files.items():
        (local.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (local.scratch / name).write_text(text)
    run = local.run(sys.executable, ROOT / "tests/layers.py", local.scratch, status=status)
    assert run.err == ""
    return run.out


def test_a_clean_tree_passes(local):
    assert check(local, CLEAN, status=0) == ""


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(local, fault):
    files, facts = FAULTS[fault]
    out = check(local, CLEAN | files, status=1)
    assert all(fact in out for fact in facts), out
