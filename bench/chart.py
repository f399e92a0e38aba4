"""Draws launch time against hosts as SVG, from the table that the `hosts` section prints.

python3 bench/chart.py <docs/performance.md >docs/launch.svg
"""

import math
import re
import sys

SERIES = {"muster": "#0b6bcb", "Hydra 5": "#c2410c", "floor": "#555555"}
LEFT, RIGHT, TOP, BOTTOM = 70, 540, 20, 280


def read_table(text: str) -> list[dict[str, str]]:
    """The rows of the first table whose columns start with Hosts and muster."""
    table = re.search(r"^\| Hosts \| muster .*?\n\n", text + "\n", re.MULTILINE | re.DOTALL)
    if table is None:
        sys.exit("chart.py: the input has no table of hosts")
    lines = [[cell.strip() for cell in line.split("|")] for line in table[0].strip().splitlines()]
    return [dict(zip(lines[0], line)) for line in lines[2:]]


def x_of(hosts: float) -> float:
    return LEFT + (RIGHT - LEFT) * math.log2(hosts) / 7


def y_of(milliseconds: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * math.log10(milliseconds / 50) / 2


def label(x: float, y: float, text: object, anchor: str = "middle", colour: str = "black") -> None:
    print(f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>')


def main() -> None:
    rows = read_table(sys.stdin.read())
    print('<svg xmlns="http://www.w3.org/2000/svg" width="570" height="330" font-size="13"')
    print(' font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>')
    for ms in 50, 100, 200, 500, 1000, 2000, 5000:
        print(f'<path d="M{LEFT} {y_of(ms):.0f}H{RIGHT}" stroke="#dddddd"/>')
        label(LEFT - 8, y_of(ms) + 4, f"{ms} ms", "end")
    for row in rows:
        label(x_of(int(row["Hosts"])), BOTTOM + 20, row["Hosts"])
    label((LEFT + RIGHT) / 2, BOTTOM + 42, "hosts running true; both axes are logarithmic")
    for place, (name, colour) in enumerate(SERIES.items()):
        points = [f"{x_of(int(row['Hosts'])):.0f},{y_of(float(row[name])):.0f}" for row in rows]
        stroke = f'fill="none" stroke="{colour}" stroke-width="2"'
        print(f'<polyline points="{" ".join(points)}" {stroke}/>')
        label(LEFT + 10 + 70 * place, TOP + 28, name, "start", colour)
    print("</svg>")


if __name__ == "__main__":
    main()
