/* Parses the command line, the MUSTER_* variables and other launchers' variables into one struct.
 * Parsing uses no state of the process, so that a standing cluster can do it for a client. */
#ifndef MUSTER_CLI_OPTIONS_H
#define MUSTER_CLI_OPTIONS_H

#include <stdio.h>

#include "cli/run_spec.h"
#include "transport/link.h"

/* Every input of parsing. It owns its contents: release them with invocation_clear(). */
struct invocation {
    struct strv argv; /* without muster's own name */
    struct strv env;
    char *cwd;
    /* The path and the contents, alternating, of each file read so far. The parser reads and adds
     * any other file that it needs, so that a standing cluster can repeat the parse from this
     * list. */
    struct strv files;
    bool is_second; /* this is the cluster's parse, which must not block, so it opens no file */

    struct strv limits; /* the user's rlimits; see util/os/resource_limits.h */
    int rows, columns;  /* of the terminal on the user's stdout; 0 for none */
    bool is_from_rank;  /* muster was started as $MUSTER_COMMAND */
    bool can_ask;       /* a terminal or SSH_ASKPASS is there for ssh's prompts */
};

enum mode {
    MODE_RUN,
    MODE_HELP,
    MODE_VERSION,
    MODE_CHECK,
    MODE_PURGE,
    MODE_STATUS,

    MODE_START,
    MODE_STOP,
    MODE_ADD_HOST,    /* the hosts are the request's `hostfile` */
    MODE_REMOVE_HOST, /* likewise */

    /* The remaining modes act on one existing run. */
    MODE_ATTACH,
    MODE_CANCEL,
    MODE_FETCH,
    MODE_STACKS,
    MODE_DEBUG,
    MODE_TOP,
};

enum tty {
    TTY_AUTO,
    TTY_YES,
    TTY_NO
};

struct options {
    enum mode mode;
    char *help_topic;           /* NULL for plain --help */
    char *cluster;              /* NULL for a direct run */
    bool json;                  /* with --status, --stacks or --top */
    struct sender debugged;     /* the rank for --debug; job 0 means the oldest job */
    bool timestamps;            /* --timestamp-output; parsing adds it to the tag pattern */
    struct ints signals;        /* to pass on to the ranks, besides the usual ones */
    bool one_program;           /* a ':' is an argument like any other */
    enum tty tty;               /* --tty, which the run's `buffering` follows */
    struct strv purged_folders; /* with --purge: --ship-cache, --run-dir and --tmpdir */
    struct link_settings links;
    double link_timeout; /* seconds; 0 for none */
    struct run_spec run;
};

/* Returns NULL and sets `err` for invalid input. The caller owns the result, which does not point
 * into `invocation`. */
struct options *options_parse(struct invocation *invocation, struct error *err);
/* Adapts the options to a singleton (see client/singleton.h): the first rank goes on this machine,
 * whatever hosts the variables name. `job` is the PMIx namespace to give its job, or NULL. */
void options_serve_singleton(struct options *options, const char *job);
void options_free(struct options *options); /* accepts NULL */

/* `topic` is "all", a page or section of the manual, an option, or NULL for a summary. */
int options_print_help(FILE *out, const char *topic, struct error *err);
void options_print_version(FILE *out);

void invocation_clear(struct invocation *invocation);

#endif
