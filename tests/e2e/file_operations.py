"""file_operations.py SEED STEPS PAUSE: random changes to the files whose names begin with the rank.

The same seed makes the same changes, wherever it runs. Each file ends with the hash of the rest.
"""

import contextlib
import hashlib
import os
import random
import shutil
import sys
import time


def sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def remove(path: str) -> None:
    is_directory = os.path.isdir(path) and not os.path.islink(path)
    (shutil.rmtree if is_directory else os.remove)(path)


def write(path: str, content: bytes, mode: str = "wb") -> None:
    if os.path.islink(path):
        os.remove(path)
    with open(path, mode) as file:
        file.write(content)


def operate(dice: random.Random, rank: str) -> None:
    def any_path() -> str:
        return "/".join(rank + dice.choice("abc") for _ in range(dice.choice([1, 1, 2, 2, 3])))

    path, other, kind = any_path(), any_path(), dice.randrange(12)
    content = sealed(dice.randbytes(dice.choice([0, 10, 5000, 300_000])))
    if kind < 2:
        write(path, content)
    elif kind < 4:
        write(f"{path}.new", content)
        os.replace(f"{path}.new", path)
    elif kind == 4:
        write(f"{path}.log", content, "ab")
    elif kind == 5:
        remove(path)
    elif kind < 8:
        os.rename(path, other)
    elif kind == 8:
        os.symlink("nowhere", path)
    elif kind == 9 and not os.path.islink(path):
        os.chmod(path, dice.choice([0o700, 0o755, 0o750]))
    else:
        os.makedirs(path)


def main(seed: str, steps: str, pause: str) -> None:
    rank = os.environ["MUSTER_RANK"]
    dice = random.Random(f"{seed} {rank}")
    for _ in range(int(steps)):
        with contextlib.suppress(OSError):
            operate(dice, rank)
        time.sleep(float(pause) * random.Random(dice.random()).choice([0, 0, 0, 1, 10]))


if __name__ == "__main__":
    main(*sys.argv[1:])
