/* Lets the hosts of a run that share a folder be sent one thing once. Each tries to make a file
 * there whose name stands for the run and the thing. The one that does is the leader, and is sent
 * it. The others are followers, and wait until the HNP asks them again. A leader can leave them its
 * stream in that file. Nothing rests on this: a follower that finds too little is sent its own. */
#ifndef MUSTER_KEEPER_FILES_SHARING_H
#define MUSTER_KEEPER_FILES_SHARING_H

#include <stdbool.h>

#include "transport/protocol/frame.h"

/* A zeroed one has joined nothing. */
struct sharing {
    char *path; /* this host's own name for the file */
    bool is_follower, has_begun;
    int fd; /* none unless positive */
};

/* `subject` is a text that only this run's hosts know. Returns whether this host is a follower. */
bool sharing_join(struct sharing *self, const char *folder, const char *subject);
void sharing_leave(struct sharing *self); /* safe to repeat */

/* For a leader, once all have joined. It writes nothing unless there is a follower. */
void sharing_write(struct sharing *self, struct bytes piece);

/* For a follower, once the leader has left. Returns the size read, and 0 at the end or on failure.
 */
size_t sharing_read(struct sharing *self, char *bytes, size_t size);

#endif
