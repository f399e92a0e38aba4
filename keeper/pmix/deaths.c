#include "keeper/pmix/deaths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "keeper/pmix/info.h"
#include "util/alloc.h"

void deaths_pass_hang_up(const struct pmix_library *library, int server)
{
    pmix_proc_t nobody = proc_named("no job", 0);
    char unwanted[4096];

    library_set_alarm(true);
    for (int i = 0; i < 2; i++) /* its thread reads in one turn, and acts in the next */
        library->deregister_nspace(nobody.nspace, NULL, NULL);
    shutdown(server, SHUT_WR);
    fcntl(server, F_SETFL, 0);
    while (read(server, unwanted, sizeof unwanted) > 0)
        continue;
    library_set_alarm(false);
}

/* libpmix takes the rank out of its open collectives when the socket closes, and out of later ones
 * when it is deregistered. One that opened in between would wait for ever. So the keeper passes
 * nothing on until both are done. */
void deaths_forget_rank(const struct pmix_library *library, const pmix_proc_t *rank, int server)
{
    deaths_pass_hang_up(library, server);
    library_set_alarm(true);
    library->deregister_client(rank, NULL, NULL);
    library_set_alarm(false);
}

/* Up to its fence, MPI_Finalize says nothing to us. If it crashes there, the only witness is the
 * backtrace that Open MPI prints. */
void deaths_read_backtrace(void *run, struct sender from, struct bytes lines)
{
    static const char frame[] = "(ompi_mpi_finalize+0x";

    if (memmem(lines.start, lines.size, frame, strlen(frame)) == NULL)
        return;
    struct local_rank *rank = local_job_rank(local_job_numbered(run, from.job), from.rank);

    if (rank && rank->state == RANK_CONNECTED)
        local_rank_report(rank, RANK_FINALIZED);
}

/* Open MPI takes every process among the infos for dead, and aborts on most other codes. */
void deaths_announce(const struct pmix_library *library, const struct death_message *death)
{
    for (int i = 0; i < death->ranks.count; i++) {
        pmix_proc_t dead = proc_named(death->job, (pmix_rank_t)death->ranks.items[i]);
        struct info_list info = {0};

        info_add(&info, PMIX_EVENT_AFFECTED_PROC, PMIX_PROC)->data.proc =
            xmemdup(&dead, sizeof dead);
        info_add_flag(&info, PMIX_EVENT_NON_DEFAULT);
        info_add_flag(&info, PMIX_EVENT_DO_NOT_CACHE);
        library_set_alarm(true);
        library->notify_event(PMIX_ERR_PROC_ABORTED_BY_SIG, &dead, PMIX_RANGE_LOCAL, info.items,
                              info.count, NULL, NULL);
        library_set_alarm(false);
        info_clear(&info);
    }
}
