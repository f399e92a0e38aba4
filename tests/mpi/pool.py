"""Opens, uses and closes mpi4py's pool twice. It takes every slot that the parent leaves."""

import socket

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor


def square(number):
    return number * number, MPI.COMM_WORLD.Get_size()


if __name__ == "__main__":
    for turn in 1, 2:
        with MPIPoolExecutor() as pool:
            squares, sizes = zip(*pool.map(square, range(10)))
        print(f"pool turn={turn} sum={sum(squares)} workers={sizes[0]} host={socket.gethostname()}")
