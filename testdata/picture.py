"""Draws what a command shows on an 80-column terminal as SVG: picture.py COMMAND..."""

import html
import os
import pty
import re
import sys

CELL, LINE, MARGIN = 8.4, 19, 14
COLOURS = {"2": "#8b949e", "31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "34": "#79c0ff"}


def capture(command: list[str]) -> str:
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp(command[0], command)
    shown = b""
    try:
        while chunk := os.read(terminal, 4096):
            shown += chunk
    except OSError:  # EIO: the command has closed the terminal
        pass
    return shown.decode()


def draw(line: str, y: int) -> str:
    words, column, codes = [], 0, [""]
    for i, part in enumerate(re.split(r"\x1b\[([\d;]*)m", line)):
        if i % 2:
            codes = part.split(";")
            continue
        style = f'fill="{COLOURS.get(codes[-1], "#e6edf3")}"' + (' font-weight="bold"' if "1" in codes else "")
        # Each word is placed by itself, so that any font keeps the columns.
        for word in re.finditer(r"\S+", part):
            x, width = MARGIN + (column + word.start()) * CELL, len(word[0]) * CELL
            words.append(f'<text x="{x:.1f}" y="{y}" textLength="{width:.1f}" {style}>{html.escape(word[0])}</text>')
        column += len(part)
    return "".join(words)


lines = ["$ " + " ".join(sys.argv[1:]), *capture(sys.argv[1:]).splitlines()]
size = f'width="{80 * CELL + 2 * MARGIN:.0f}" height="{len(lines) * LINE + 2 * MARGIN}"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14">')
print(f'<rect {size} rx="6" fill="#0d1117"/>')
for row, text in enumerate(lines):
    print(draw(text, MARGIN + 14 + row * LINE))
print("</svg>")
