/* One stream of a detached run's output on this host's disk, in the format of muster-faults(7). It
 * holds what the HNP has yet to give credit for, and enough of what was sent to cover all that may
 * have been on its way when the HNP died. A zeroed journal is closed, and takes nothing. */
#ifndef MUSTER_KEEPER_STDIO_JOURNAL_H
#define MUSTER_KEEPER_STDIO_JOURNAL_H

#include <sys/types.h>

#include "transport/protocol/packet.h"

struct journal {
    char *path; /* NULL while it is closed */
    int fd;
    off_t size, sent;
    bool is_in_old; /* a replay is still reading the older of its two files */
    bool is_stuck;  /* the last entry found no room on the disk */
};

void journal_create(struct journal *self, const char *folder, const char *name);
void journal_replay(struct journal *self, const char *folder, const char *name); /* all is unsent */
void journal_close(struct journal *self);

bool journal_has_room(const struct journal *self);
bool journal_append(struct journal *self, const struct packet *packet); /* as unsent */
bool journal_has_unsent(const struct journal *self);
void journal_sync(const struct journal *self); /* if it has something unsent */

/* These take the oldest unsent entry in steps. The first gives all but `data.start`, or false if
 * there is none. The second returns the data, to be freed, or NULL. The third marks it as sent. */
bool journal_peek(struct journal *self, struct packet *packet);
char *journal_read(const struct journal *self, size_t size);
void journal_pass(struct journal *self, size_t size);

#endif
