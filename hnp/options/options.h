/* The command line, the MUSTER_* variables and the peers' variables, read into one struct.
 * Parsing uses no state of the process, so that a standing cluster can do it for a client. */
#ifndef MUSTER_HNP_OPTIONS_OPTIONS_H
#define MUSTER_HNP_OPTIONS_OPTIONS_H

#include <stdio.h>

#include "mapper/request.h"
#include "transport/link.h"
#include "transport/message.h"
#include "util/topology.h"

/* All that parsing depends on. It owns its contents. */
struct invocation {
    struct strv argv; /* without muster's own name */
    struct strv env;
    char *cwd;
    /* Path and contents, in turn, of each file read. One not listed yet is read and added, so that
     * a second parse, in another process, sees the same pipe or file. */
    struct strv files;
};

enum mode {
    MODE_RUN,
    MODE_HELP,
    MODE_VERSION,
    MODE_CHECK,
    MODE_STATUS,
    MODE_START,
    MODE_STOP,
    MODE_ADD_HOST,    /* the hosts are the request's `hostfile` */
    MODE_REMOVE_HOST, /* likewise */
};

struct app_options {
    struct strv argv;
    struct strv env; /* NAME=value from -x, -env, --mca..., the strongest last; NAME unsets */
    char *wdir;      /* absolute; NULL if not given */
    char *path;      /* --path, or NULL */
};

struct display_options {
    bool map, allocation, bindings, devel_map, explain, plan;
    char *svg_path;
};

/* The patterns are those of hnp/client/pattern.h; each may be NULL. */
struct output_options {
    char *tag_pattern;                     /* goes before each line of a rank */
    char *stdout_pattern, *stderr_pattern; /* the files that take a rank's output */
    bool copy;                             /* what goes to those files is shown too */
    bool merge_stderr;
};

struct options {
    char *cluster; /* NULL for a direct run */
    enum mode mode;
    bool json; /* with --status */
    bool dry_run, verbose, timing;

    struct map_request request;
    /* One for each of the request's programs: a run has some, --check may, and no other mode. */
    struct app_options *apps;
    int app_count;
    char *cwd;
    struct strv inherited; /* the variables that travel: none that env_describes_host() */
    struct strv run_env;   /* those of the programs' `env` that spawned jobs get too */
    char *prefix;
    int universe;   /* 0 for the number of slots */
    int stdin_rank; /* or STDIN_NONE or STDIN_ALL */
    enum pmi_offer offer;
    bool preload_binary;
    char *pmix_library;
    struct strv preload_files; /* absolute paths */

    struct topology *topology; /* --topology, or NULL */
    struct display_options display;
    struct output_options output;

    struct link_settings links;
    double link_timeout; /* seconds; 0 for none */
    double timeout;      /* seconds; 0 for none */
    bool keep_going, keep_detached;
    bool print_exit_codes;    /* the HNP lists every rank's status on stderr as its job ends */
    bool spawns_use_defaults; /* the HNP gives policy_for_spawn() an empty policy as the run's */
};

/* Returns NULL for a request to refuse. The result does not point into `invocation`. */
struct options *options_parse(struct invocation *invocation, struct error *err);
void options_free(struct options *options); /* accepts NULL */

void options_print_help(FILE *out);
void options_print_version(FILE *out);

void invocation_clear(struct invocation *invocation);

#endif
