/* Applies a host's generations of changes (change.h) to the home (home.h). A generation is staged
 * until it is whole and on the disk. Then what adds is applied first, what replaces next, and what
 * deletes last. This waits for the disk, so call it off the event loop. */
#ifndef MUSTER_SHIP_MIRROR_MERGE_H
#define MUSTER_SHIP_MIRROR_MERGE_H

#include "ship/archive/unpacker.h"
#include "ship/mirror/home.h"

/* A generation on its way in. To begin one, set `host`, and zero the rest. */
struct staging {
    char *host;
    char *folder; /* within the home; NULL before the first piece */
    struct unpacker *unpacker;
    int lock; /* on the folder, while there is an unpacker */
};

int staging_take(struct staging *self, struct home *home, struct bytes piece, bool is_last,
                 struct error *err);
void staging_clear(struct staging *self, struct home *home); /* removes what is left of it */

/* Applies the generation, which must be whole. If it builds on files that home no longer has as the
 * host left them, applies nothing, and adds their paths to `lacking`: the host is to send the
 * generation again, with those files whole. */
int merge_apply(struct home *home, const struct staging *staging, struct strv *lacking,
                struct error *err);

#endif
