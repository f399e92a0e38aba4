/* The task that writes a run's results on the head. It owns the home and the generations on their
 * way in, and does one batch of work at a time. Free it with task_release(). */
#ifndef MUSTER_HNP_FILES_STORING_H
#define MUSTER_HNP_FILES_STORING_H

#include "hnp/base/task.h"
#include "ship/archive/packer.h"
#include "ship/mirror/merge.h"

enum {
    MOST_PIECES = 8 /* the window of a generation's stream */
};

struct pieces {
    struct piece items[MOST_PIECES + 1]; /* the end of the stream is an empty one */
    int count;
};

struct stored_generation {
    struct staging staging;
    bool is_last;         /* of its keeper */
    struct pieces pieces; /* to be stored in the next batch */
    bool is_dropped;      /* the next batch removes it, and frees this struct */

    long long bytes;
    bool is_over;
    enum generation_outcome outcome;
    struct strv lacking;
    struct error err;
};

struct storing {
    struct task task;
    struct home home;
    struct stored_generation **generations;
    int generation_count;

    bool settles;      /* the next batch ends with conflicts_settle() */
    struct strv lines; /* from that */
    bool has_conflict;
    int known_arrivals; /* so many of the home's have been seen by the loop */
};

struct storing *storing_create(void);
struct stored_generation *storing_add(struct storing *self, const char *host, bool is_last);
void pieces_clear(struct pieces *pieces);

#endif
