/* Reports what MPI_INFO_ENV says, with '+' for a space. */
#include <string.h>

#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    const char *const keys[] = {"command", "argv", "wdir", "ompi_np", "ompi_first_rank"};

    MPI_Init(&argc, &argv);
    printf("info");
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        char value[MPI_MAX_INFO_VAL + 1] = "none";
        int found;

        MPI_Info_get(MPI_INFO_ENV, keys[i], MPI_MAX_INFO_VAL, value, &found);
        for (char *space; (space = strchr(value, ' '));)
            *space = '+';
        printf(" %s=%s", keys[i], value);
    }
    printf("\n");
    return MPI_Finalize();
}
