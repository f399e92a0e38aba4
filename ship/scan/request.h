/* What a search for the files to ship is given, and what a run remembers of its searches. */
#ifndef MUSTER_SHIP_SCAN_REQUEST_H
#define MUSTER_SHIP_SCAN_REQUEST_H

#include "transport/protocol/message.h"

/* What the user's own command has shipped. A spawn's programs are a host's choice, so the search
 * for them keeps to this, and to installed software. It owns its strings. */
struct ship_history {
    struct strv given;   /* real paths of files and folders */
    struct strv modules; /* folders of Python modules, which a spawned Python gets too */
    struct strv path;    /* the folders in which programs were found, as PATH ordered them */
};

/* All of it is borrowed. Only the programs and the directory are required. */
struct ship_request {
    /* Each has a `cwd`, and its complete environment in `env`. */
    const struct job_program *programs;
    int program_count;
    const char *directory;              /* the real path of the one that muster was started in */
    bool is_mirrored;                   /* hosts get all of that directory by other means */
    const char *rules;                  /* what stays out, for ignore_add() */
    struct strv also;                   /* --ship-also */
    struct strv secrets;                /* the names of the variables that hosts do not get */
    const struct ship_history *earlier; /* only for a spawn */
};

void ship_history_add(struct ship_history *self, const struct ship_history *more);
void ship_history_clear(struct ship_history *self);

#endif
