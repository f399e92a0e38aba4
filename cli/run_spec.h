/* What a user asked to have run, as plain data: programs, hosts, policies and output. It is all
 * that the HNP sees of a command line. `struct options` owns it. */
#ifndef MUSTER_CLI_RUN_SPEC_H
#define MUSTER_CLI_RUN_SPEC_H

#include <string.h>

#include "mapper/policy/request.h"
#include "transport/protocol/message.h"
#include "util/table.h"
#include "util/topology/topology.h"

#define COLON_HINT " (a lone ':' begins another program; --one-program passes one on instead)"

enum {
    RUN_ID_DIGITS = 8
};

struct program_spec {
    struct strv argv;
    struct strv env; /* NAME=value from -x, -env, --mca; the last wins; a bare NAME unsets */
    char *wdir;      /* absolute; NULL if not given */
    char *path;      /* --path, or NULL */
};

enum network_mode {
    NETWORK_AUTO,
    NETWORK_DIRECT,
    NETWORK_SSH
};

struct display_options {
    bool map, allocation, bindings, devel_map, explain, plan, cpus, topology;
    bool is_parseable; /* the map and the allocation are XML */
    struct strv hosts; /* those that `cpus` and `topology` are shown for; empty for all */
    char *svg_path;
};

/* The patterns are those of cli/pattern.h; each may be NULL. */
struct output_options {
    char *tag_pattern;                     /* goes before each line of a rank */
    char *stdout_pattern, *stderr_pattern; /* the files that take a rank's output */
    bool copy;                             /* output that goes to those files is also printed */
    bool appends;                          /* to those files, which --fetch continues */
    bool merge_stderr;
    bool repeats_help; /* every rank's copy of an Open MPI warning is shown */
    enum buffering buffering;
    int rows, columns; /* of the user's terminal */
};

/* The topologies that --dry-run assumes for hosts, which it then does not contact. */
struct assumed_topologies {
    struct table by_source; /* owns them: by the text of --topology, or the path of topology= */
    struct table by_host;
    const struct topology *usual; /* for the other hosts; may be NULL */
};

struct run_spec {
    struct map_request request;
    /* Parallel to `request.programs`. A run has at least one, --check may have some, and the other
     * modes have none. */
    struct program_spec *programs;
    int program_count;
    char *cwd;
    struct strv inherited;     /* the user's environment, less what env_describes_host() */
    struct strv run_env;       /* the part of the programs' `env` that spawned jobs also get */
    struct strv secrets;       /* the names in `inherited` that are held back from other hosts */
    char *search_path;         /* the user's PATH, even if ranks do not inherit it; or NULL */
    struct strv addable_hosts; /* the patterns of --allow-add-host, where "none" is "" */
    char *prefix;
    char *tmpdir;   /* for the run's directories on the hosts, or NULL */
    int universe;   /* 0 for the number of slots */
    int stdin_rank; /* or STDIN_NONE or STDIN_ALL */
    enum pmi_offer offer;
    bool preload_binary, ship;
    struct strv ship_also; /* absolute paths */
    bool syncs, mounts;
    bool mirrors;   /* ranks start in a copy or a mount of `cwd`, as those options and `ship` ask */
    char *run_dir;  /* a directory on the hosts, or NULL */
    int sync_limit; /* MiB */
    char *ship_cache; /* a directory on the hosts, or NULL */
    int ship_limit;   /* MiB */
    char *collect;    /* absolute; NULL for a fresh directory */
    bool discards_results;
    char *pmix_library;
    struct strv interfaces; /* --iface: names and subnets */
    enum network_mode network;
    struct strv preload_files; /* absolute paths */

    struct assumed_topologies topologies;
    struct display_options display;
    struct output_options output;
    bool dry_run, verbose, timing, reports_usage;

    double timeout;       /* seconds; 0 for none */
    double stall_timeout; /* likewise */
    double grace;         /* seconds from SIGTERM to SIGKILL */
    struct strv limits;   /* see util/os/resource_limits.h */
    struct strv notes;    /* warnings to print about options that have no effect */
    bool can_ask;         /* the client can show ssh's prompts to the user */
    bool pmi_port;
    char *singleton; /* the PMIx namespace that the first job must have, or NULL */
    bool keep_going, keep_detached;
    bool detaches;
    bool stacks_on_timeout;
    bool holds_all;      /* --wait-for-debugger all: every rank of the first job */
    struct ints held;    /* --wait-for-debugger RANKS, sorted */
    char *target;        /* the id of the run that a command is about, or NULL */
    bool survives;       /* --with-ft: the living ranks are told of a death */
    char *changed_hosts; /* the list of --add-host or --remove-host, as typed; or NULL */
    int max_restarts;
    bool is_elastic; /* a program has -n MIN:MAX */
    bool skips_unreachable;
    double restart_wait; /* seconds */
    /* For --fetch and, with `cancels`, for --cancel: the run to take up again, which is borrowed.
     */
    const struct remains_message *resumed;
    bool cancels;
    bool torch;
    bool print_exit_codes;    /* the HNP lists every rank's status on stderr as its job ends */
    bool spawns_use_defaults; /* --no-inherit: spawns do not inherit the run's policy */
};

/* NULL for a host that is to be contacted. */
static inline const struct topology *run_assumed_topology(const struct run_spec *spec,
                                                          const char *host)
{
    const struct topology *own = table_get(&spec->topologies.by_host, host);

    return own ? own : spec->topologies.usual;
}

/* Whether what ranks write stays out of the user's directory, even on a host that sees it. */
static inline bool run_writes_apart(const struct run_spec *spec)
{
    return spec->collect || spec->discards_results;
}

/* Whether ranks start, by default, in an empty directory or among the preloaded files. */
static inline bool run_starts_in_work(const struct run_spec *spec)
{
    return !spec->mirrors && (spec->preload_files.count || run_writes_apart(spec));
}

static inline bool run_has_own_directory(const struct run_spec *spec)
{
    return spec->ship || spec->mirrors || spec->preload_binary || run_starts_in_work(spec) ||
           spec->resumed;
}

static inline enum results_kind run_results(const struct run_spec *spec)
{
    if (spec->resumed)
        return spec->resumed->results;
    if (spec->discards_results || spec->mounts)
        return RESULTS_DISCARDED;
    if (spec->collect || run_starts_in_work(spec))
        return RESULTS_PER_HOST;
    return spec->mirrors ? RESULTS_MERGED : RESULTS_DISCARDED;
}

/* Whether the run may have more than one attempt. */
static inline bool run_may_restart(const struct run_spec *spec)
{
    return spec->max_restarts > 0 || spec->is_elastic;
}

static inline bool is_run_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == RUN_ID_DIGITS && text[RUN_ID_DIGITS] == '\0';
}

static inline int run_grace_ms(const struct run_spec *spec)
{
    return (int)(spec->grace * 1000);
}

#endif
