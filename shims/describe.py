"""Says where the interpreter that runs it, with -S, finds its modules.

Each entry is KEY=PATH and a NUL. No code of any package runs, as that may be slow, or a host's.
"""

import sys

sys.path[:] = [folder for folder in sys.path if folder]  # not the current directory

import os  # noqa: E402
import site  # noqa: E402


def say(key: str, path: str) -> None:
    sys.stdout.buffer.write(os.fsencode(key + "=" + path + "\0"))


def read(path: str, size: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(size))
    except OSError:
        return ""


def names_in(folder: str) -> list:
    return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []


def paths_in(text: str) -> list:
    return [piece for piece in text.replace('"', "'").split("'") if piece.startswith("/")]


def say_editable(line: str, sites: list) -> None:
    """A .pth file's line of code extends the path, or imports a finder that names packages."""
    for path in paths_in(line) if "addsitedir" in line or "sys.path" in line else []:
        say("installed" if path.rstrip("/").endswith("-packages") else "modules", path)
    module = line.replace(";", " ").split()[1]
    for folder in sites if "editable" in module else []:
        for path in paths_in(read(os.path.join(folder, module + ".py"))):
            path = path[: -len("/__init__.py")] if path.endswith("/__init__.py") else path
            say("package", path if os.path.exists(path) else path + ".py")
            if not os.path.exists(path):
                say("modules", os.path.dirname(path))


def say_scripts(folder: str) -> None:
    """Those that installers write for a package's entry points."""
    for name in names_in(folder):
        text = read(os.path.join(folder, name), 2048)
        if text.startswith("#!/") and len(text) < 2048 and "sys.exit(" in text:
            if os.path.realpath(text[2:].split()[0]) == os.path.realpath(sys.executable):
                say("script", os.path.join(folder, name))


def main() -> None:
    standard, lines = list(sys.path), []
    site.exec = lines.append  # which is how site runs a .pth file's code
    site.execsitecustomize = site.execusercustomize = lambda: None
    site.main()
    sites = [folder for folder in sys.path if folder.endswith("-packages")]
    own = site.getsitepackages([sys.base_prefix])
    sees_base = sys.prefix == sys.base_prefix or any(folder in own for folder in sys.path)
    say("executable", sys.executable)
    say("prefix", sys.prefix)
    say("base", sys.base_prefix)
    say("home", getattr(sys, "_home", None) or "")
    if sees_base:
        say("sees-base", "")
    for folder in sites[:1]:
        say("site", folder)
    for folder in sys.path:
        is_installed = folder in standard + sites or not os.path.isdir(folder)
        say("installed" if is_installed else "modules", folder)
    for line in lines:
        say_editable(line, sites)
    if site.USER_SITE in sites:
        say("userbase", site.USER_BASE)
        say_scripts(os.path.join(site.USER_BASE, "bin"))
    if sees_base and sys.base_prefix in ("/usr", "/usr/local"):
        say_scripts("/usr/local/bin")
        say_scripts("/usr/bin")


main()
