/* What is kept of a detached run: a folder in the user's state directory, with its output and how
 * it ended. muster-faults(7) gives the format. The run's process holds a lock there while it lives.
 */
#ifndef MUSTER_CLIENT_RECORD_H
#define MUSTER_CLIENT_RECORD_H

#include <stdbool.h>

#include "util/error.h"
#include "util/strv.h"

enum record_state {
    RECORD_RUNNING,
    RECORD_ENDED,
    RECORD_LOST, /* it is not running, and nobody saw its end */
};

/* Times are UTC, as in 2026-12-29T03:25:54Z. */
struct record_start {
    int version;
    const char *id, *host, *time, *cwd;
    const char *cluster; /* optional */
    struct strv argv;
    int pid;
};

struct record_end {
    const char *time;
    int status, seconds;
    const char *problem; /* optional: why the output is not whole */
};

struct record {
    char *folder;
    enum record_state state;
    struct record_start start;
    struct record_end end; /* under RECORD_ENDED */
    struct arena *memory;
    int lock; /* the writer's; else -1 */
};

int record_check_place(struct error *err);  /* that records can be made */
int record_open_scratch(struct error *err); /* an empty file there, which has no name */

/* For the run's own process; fills in the version, host, time and pid. `outputs` gets the
 * descriptors for stdout and stderr. A failure leaves nothing. */
int record_create(struct record *record, struct record_start start, int outputs[2],
                  struct error *err);
void record_finish(struct record *record, struct record_end end); /* fills in the time */

/* Fails with errno ENOENT if there is no such record. */
int record_open(struct record *record, const char *id, struct error *err);
void record_refresh(struct record *record); /* its state and end */
int record_open_output(const struct record *record, int stream, struct error *err); /* 1 or 2 */
void record_close(struct record *record); /* also after a failure */

void record_list(struct strv *ids);

#endif
