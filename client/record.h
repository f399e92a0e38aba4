/* The record of a detached run: a folder in the user's state directory, with the run's output and
 * status. muster-faults(7) gives the format. The run's process locks end.json while it lives. The
 * caller owns `struct record`, which owns its strings. */
#ifndef MUSTER_CLIENT_RECORD_H
#define MUSTER_CLIENT_RECORD_H

#include <stdbool.h>

#include "client/receipts.h"
#include "util/error.h"
#include "util/strv.h"

#define RECEIPTS_NAME "receipts" /* see receipts.h */

enum record_state {
    RECORD_RUNNING,
    RECORD_ENDED,
    RECORD_LOST, /* it is not running, and end.json is empty or damaged */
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
    const char *problem; /* optional: why some output is missing */
};

struct record {
    char *folder;
    enum record_state state;
    struct record_start start;
    struct record_end end; /* zeroed unless the state is RECORD_ENDED */
    struct arena *memory;
    int lock; /* the locked end.json in the run's own process; -1 in a reader */
};

char *record_folder(const char *id); /* to be freed; with "", the folder of all records */

/* Creates the folder of all records; it must be writable. */
int record_check_folder(struct error *err);
int record_open_scratch(struct error *err); /* opens an unlinked file in that folder */

/* Called by the run's own process; fills in the version, host, time and pid. The caller closes
 * `files`. A failure leaves no files behind. */
int record_create(struct record *record, struct record_start start, struct record_files *files,
                  struct error *err);
void record_finish(struct record *record, struct record_end end); /* fills in the time */

/* Fails with errno ENOENT if there is no such record. */
int record_open(struct record *record, const char *id, struct error *err);
void record_refresh(struct record *record); /* reads `state` and `end` again */
void record_close(struct record *record);   /* also after a failure */

/* `stream` is STDOUT_FILENO or STDERR_FILENO. Returns a descriptor to read from, or -1. */
int record_open_output(const struct record *record, int stream, struct error *err);

/* Opens them to read and append, and makes them if need be. The caller closes them. */
int record_open_files(const struct record *record, struct record_files *files, struct error *err);

/* Gives a lost run its end, as record_finish() does. */
void record_settle(struct record *record, int status);

void record_list(struct strv *ids);

#endif
