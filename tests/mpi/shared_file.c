/* shared_file read|write|create PATH: all ranks use one file through MPI-IO. As many programs do,
 * this ignores errors. A write deals the blocks out to the ranks in turn, in two halves: the first
 * collectively, and the second by itself. `create` insists that the file is new. */
#include <string.h>

#include "tests/mpi/common.h"

enum {
    BLOCK_BYTES = 1000,
    BLOCKS = 50
};

static void read_all(const char *path)
{
    char text[6] = "";
    MPI_File file;

    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_read_at_all(file, 0, text, 5, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    report("read text=%s", text);
}

static void write_all(const char *path, int mode)
{
    static char bytes[BLOCKS * BLOCK_BYTES];
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Datatype block, spaced;
    MPI_File file;

    memset(bytes, 'a' + rank, sizeof bytes);
    MPI_Type_contiguous(BLOCK_BYTES, MPI_CHAR, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)size * BLOCK_BYTES, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_open(MPI_COMM_WORLD, path, mode | MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                  &file);
    MPI_File_set_view(file, (MPI_Offset)rank * BLOCK_BYTES, MPI_CHAR, spaced, "native",
                      MPI_INFO_NULL);
    MPI_File_write_all(file, bytes, sizeof bytes, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_write(file, bytes, sizeof bytes, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&spaced);
    MPI_Type_free(&block);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "read") == 0)
        read_all(argv[2]);
    else
        write_all(argv[2], strcmp(argv[1], "create") == 0 ? MPI_MODE_EXCL : 0);
    MPI_Finalize();
    return 0;
}
