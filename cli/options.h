/* Parses the command line, the MUSTER_* variables and other launchers' variables into one struct.
 * Parsing uses no state of the process, so that a standing cluster can do it for a client. */
#ifndef MUSTER_CLI_OPTIONS_H
#define MUSTER_CLI_OPTIONS_H

#include <stdio.h>

#include "cli/run_spec.h"
#include "transport/link.h"

/* All that parsing depends on. It owns its contents. */
struct invocation {
    struct strv argv; /* without muster's own name */
    struct strv env;
    char *cwd;
    /* Path and contents, in turn, of each file read. One not listed yet is read and added, so that
     * a second parse, in another process, sees the same pipe or file. */
    struct strv files;
    bool is_second; /* that parse: it opens no file, which could stall a cluster's loop */

    struct strv limits; /* the caller's; see util/os/resource_limits.h */
    int rows, columns;  /* of the terminal on its stdout; 0 for none */
    bool can_ask;       /* it has a terminal or SSH_ASKPASS for a login's questions */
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

    /* From here on they are about one run. */
    MODE_ATTACH,
    MODE_CANCEL,
    MODE_STACKS,
    MODE_DEBUG,
};

enum tty {
    TTY_AUTO,
    TTY_YES,
    TTY_NO
};

struct options {
    enum mode mode;
    char *cluster;          /* NULL for a direct run */
    bool json;              /* with --status or --stacks */
    struct sender debugged; /* job 0 for the oldest */
    bool timestamps;        /* already part of the run's tag pattern */
    struct ints signals;    /* to pass on to the ranks, besides the usual ones */
    bool one_program;       /* a ':' is an argument like any other */
    enum tty tty;           /* --tty, which the run's `buffering` follows */
    struct link_settings links;
    double link_timeout; /* seconds; 0 for none */
    struct run_spec run;
};

/* Returns NULL for a request to refuse. The result does not point into `invocation`. */
struct options *options_parse(struct invocation *invocation, struct error *err);
/* For client/singleton.h: puts the first rank on this machine, whatever hosts the variables name.
 * `job` is the name that its job must have, or NULL. */
void options_serve_singleton(struct options *options, const char *job);
void options_free(struct options *options); /* accepts NULL */

void options_print_help(FILE *out);
void options_print_version(FILE *out);

void invocation_clear(struct invocation *invocation);

#endif
