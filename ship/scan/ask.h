/* Runs the loader or an interpreter on this machine, and takes its answer. This waits, so call it
 * off the event loop. */
#ifndef MUSTER_SHIP_SCAN_ASK_H
#define MUSTER_SHIP_SCAN_ASK_H

#include "util/error.h"
#include "util/strv.h"

struct question {
    struct strv argv, env; /* argv[0] is a path */
    const char *cwd;
    bool is_confined;  /* a host may have written what runs, so the process can only read files */
    bool is_for_spawn; /* likewise, even if that fails it; and no word of its stderr is passed on */
};

/* Adds the pieces of its stdout, which end at `separator`. If it fails, `err` gets the last line of
 * its stderr. */
int ask(const struct question *question, char separator, struct strv *answer, struct error *err);

void question_clear(struct question *question);

#endif
