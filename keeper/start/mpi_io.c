#include "keeper/start/mpi_io.h"

#include <stdio.h>
#include <stdlib.h>

#include "keeper/start/shims.h"
#include "util/alloc.h"
#include "util/path.h"

/* Data sieving rewrites the bytes between a rank's own, under a lock that a mount keeps to one
 * host. */
static void turn_off_sieving(struct local_job *job, struct local_program *program)
{
    struct private_directory *temporary = &job->run->files->temporary;
    CLEANUP_FREE char *path = path_from(temporary->path, "romio-hints");
    struct error ignored;
    FILE *hints = run_files_make(temporary, &ignored) == 0 ? fopen(path, "wxe") : NULL;

    if (hints) {
        fputs("romio_ds_write disable\n", hints);
        fclose(hints);
    }
    local_job_set_default(job, &program->env, "ROMIO_HINTS", path);
    local_job_set_default(job, &program->env, "OMPI_MCA_fbtl_posix_write_datasieving", "0");
}

void mpi_io_prepare(struct local_job *job, struct local_program *program)
{
    struct error ignored; /* few jobs need the library, so none is refused for want of a place */

    if (!job->plan->has_own_files || !local_job_expects_connections(job) ||
        program_linkage(program) == LINKAGE_LIBC_ONLY)
        return;
    /* That component wants every rank to lock one file, even to read. */
    local_job_set_default(job, &program->env, "OMPI_MCA_sharedfp", "^lockedfile");
    if (job->run->spec->mounts)
        turn_off_sieving(job, program);
    else
        shim_preload(SHIM_MPI_IO, job->run->files, &program->env, &ignored);
}
