/* Makes a communicator of all ranks through MPI Sessions, with no MPI_Init. */
#include "tests/mpi/common.h"

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "everyone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    int sum = sum_of_ranks(all);
    report("rank rank=%d size=%d sum=%d", rank_in(all), size_of(all), sum);
    MPI_Comm_free(&all);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return 0;
}
