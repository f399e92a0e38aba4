"""Leads a shipped Python to this host's copies of files that it knows by another host's paths.

Editable installs name the user's directory as the head has it, and a pool's workers are told the
path of the script as their parent's host has it.
"""

import io
import os
import sys

ROOT, HEADS_DIRECTORY, DIRECTORY = os.environ["MUSTER_MOVED_PATHS"].split("\n")
HEADS_DIRECTORY = DIRECTORY and "/" + HEADS_DIRECTORY  # as a path, it would have been translated


def in_directory(path: str) -> str:
    if (path + "/").startswith(HEADS_DIRECTORY + "/") and HEADS_DIRECTORY:
        return DIRECTORY + path[len(HEADS_DIRECTORY):]
    return path


def find(path: str) -> str:
    if isinstance(path, str) and path.startswith("/") and not os.path.exists(path):
        on_head = path.rpartition("/muster-root")[2]
        for copy in in_directory(on_head), ROOT + on_head:
            if os.path.exists(copy):
                return copy
    return path


def find_folder(path: str) -> object:
    copy = find(path)
    if copy == path:
        raise ImportError(path)
    return sys.path_hooks[-1](copy)


def moved(value: object) -> object:
    if isinstance(value, (list, set)):
        return type(value)(map(moved, value))
    if isinstance(value, dict):
        return {key: moved(item) for key, item in value.items()}
    return in_directory(value) if isinstance(value, str) else value


def move_folders(site: str) -> None:
    for name in sorted(os.listdir(site)):
        if name.endswith(".pth"):
            with open(os.path.join(site, name), "rb") as file:
                for line in os.fsdecode(file.read()).splitlines():
                    copy = in_directory(line)
                    if copy != line and line in sys.path:
                        sys.path[sys.path.index(line)] = copy
                    elif copy != line:
                        sys.path.append(copy)


def move_finders() -> None:
    """They keep their paths in dictionaries, of their module or of their own."""
    modules = [module for name, module in sys.modules.items() if "editable" in name]
    for owner in modules + [f for f in sys.meta_path if "editable" in type(f).__module__]:
        for name, value in vars(owner).items():
            if isinstance(value, dict) and not name.startswith("__"):
                value.update(moved(value))


if DIRECTORY != HEADS_DIRECTORY:
    move_folders(os.path.dirname(__file__))
    move_finders()
sys.path_hooks.insert(0, find_folder)
if hasattr(io, "open_code"):
    open_code = io.open_code
    io.open_code = lambda path: open_code(find(path))
