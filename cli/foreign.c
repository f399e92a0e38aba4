#include "cli/foreign.h"

#include <fnmatch.h>
#include <stddef.h>

#include "util/alloc.h"
#include "util/strv.h"

struct advice {
    const char *patterns; /* separated by spaces; the first row to match wins */
    const char *text;
};

// clang-format off
static const struct advice options[] = {
    {"add-hostfile", "name all hosts in --hostfile; a spawn can add more by its add-hostfile key"},
    {"rankmap", "place ranks with --rankfile, or one a line with --map-by seq"},
    {"order-nodes", "hosts are used in the order written"},
    {"cartofile cf topolib", "each host's topology comes from hwloc"},
    {"max-vm-size", "name only the hosts to use"},
    {"rmk", "an allocation of Slurm, PBS, LSF or SGE is found by its variables"},
    {"hybrid-hosts", "give each program its own hosts, as in: -H a ./x : -H b ./y"},
    {"localhost skip-launch-node", "no host dials this one; to keep ranks off it use --nolocal"},
    {"gpu-subdevs-per-proc gpu-support memory-alloc-kinds",
     "--gpus-per-rank gives ranks whole GPUs, and --map-by ppr:N:gpu has them share"},
    {"binding cpu-bind", "use --bind-to and --map-by"},
    {"do-not-resolve", "--dry-run with --topology maps without contacting any host"},
    {"display-devel-allocation", "use --display-allocation"},
    {"display-diffable-map xml xml-file", "--display-plan and --status --json write JSON"},
    {"output-proctable report-pid report-events",
     "--status shows each rank's host, pid and state, and --timeout what a run waits for"},
    {"d debug-daemons debug-daemons-file debug-devel debug-verbose show-progress profile",
     "--verbose, --timing and --check show what a launch does"},
    {"debugger tv gdb ddd xterm stop-in-app stop-in-init stop-on-exec",
     "use --wait-for-debugger, and then muster --debug RANK for gdb"},
    {"enable-x", "muster forwards no X11 connections; give the ranks a display with -x DISPLAY=..."},
    {"continuous enable-recovery", "see --with-ft ulfm, --keep-going and --max-restarts"},
    {"report-child-jobs-separately", "any job's failure gives the run's status; see --print-all-exitcodes"},
    {"runtime-options rtos", "use --timeout, --keep-going, --dry-run and the like, each by itself"},
    {"spawn-timeout", "--connect-timeout limits the wait for a host, and --timeout the run"},
    {"dvm dvm-uri hnp ompi-server nameserver report-uri system-server keepalive singleton",
     "runs share hosts and published names on a standing cluster; see --start and --cluster"},
    {"set-sid daemonize", "use --detach; a standing cluster (--start) detaches by itself"},
    {"fwd-mpirun-port use-regexp enable-instant-on-support demux",
     "it tunes that launcher's own connections, and muster's stay inside ssh; leave it out"},
    {"enable-hostname-propagation", "set -genv MPIR_CVAR_CH3_INTERFACE_HOSTNAME or UCX_NET_DEVICES"},
    {"personality", "every rank is offered both PMI and PMIx; --pmi narrows that"},
    {"pset", "the process sets are mpi://WORLD and mpi://SELF; split by MPI_APPNUM"},
    {"index-argv-by-rank", "a rank finds its number in $MUSTER_RANK"},
    {"set-cwd-to-session-dir", "--collect DIR starts ranks in the run's own directory; else use --wdir"},
    {"append-env prepend-env", "give the whole value with -x NAME=VALUE, or use --prefix"},
    {"app-pmix-prefix pmix-prefix", "name the library with --pmix-library"},
    {"stream-buffering", "--tty yes has every line sent at once"},
    {"ntasks ntasks-per-node nodes nodelist", "use -n for the ranks, -N for those a host, and -H for the hosts"},
    {"output-from", "--outfile-pattern out.%r keeps the ranks' output apart"},
};

static const struct advice placement_settings[] = {
    {"rmaps_rank_file_physical", "a rankfile's numbers are logical ones, as lstopo shows them"},
    {"rmaps rmaps_*", "use --map-by and --rank-by"},
    {"hwloc_base_mem_* hwloc_default_mem_* HYDRA_MEMBIND", "the kernel places memory; see numactl(8)"},
    {"hwloc_base_topo_file hwloc_use_topo_file", "set HWLOC_XMLFILE on the hosts, or use --topology"},
    {"HYDRA_BINDING HYDRA_MAPPING", "use --bind-to and --map-by"},
    {"I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "use --bind-to user:LIST, or --cpu-set"},
    {"I_MPI_PIN_ORDER I_MPI_PIN_CELL I_MPI_PIN_UNIT", "use --map-by, --rank-by and --bind-to"},
    {"I_MPI_PERHOST", "use --ppn"},
};

static const struct advice keys[] = {
    {"orte_precondition_transports orte_create_session_dirs orte_execute_quiet", NULL},
    {"plm", "--launcher chooses how daemons are started"},
    {"ras ras_*", "an allocation is found by the scheduler's variables"},
    {"oob oob_* routed routed_* rml rml_* grpcomm grpcomm_* regx regx_* prte_if_*",
     "muster's own traffic stays inside ssh"},
    {"plm_* odls odls_* iof iof_* errmgr errmgr_* filem filem_* state state_* rtc rtc_* orte_* prte_*",
     "it sets up a part of Open MPI's own launcher"},
};
// clang-format on

static const char *find(const struct advice *rows, int count, const char *name)
{
    for (const struct advice *row = rows; row < rows + count; row++) {
        CLEANUP(strv_clear) struct strv patterns = {0};
        bool matches = false;
        strv_split(&patterns, row->patterns, " ");
        for (int i = 0; i < patterns.count; i++)
            matches |= fnmatch(patterns.items[i], name, 0) == 0;
        if (matches)
            return row->text;
    }
    return NULL;
}

const char *foreign_option_advice(const char *name)
{
    return find(options, COUNT_OF(options), name);
}

const char *foreign_key_advice(const char *key)
{
    return find(keys, COUNT_OF(keys), key);
}

const char *foreign_placement_advice(const char *name)
{
    return find(placement_settings, COUNT_OF(placement_settings), name);
}
