/* The place of a copy (copy.h) that this host keeps between runs, among the user's cached files;
 * muster-ship(7) has the layout. One run at a time holds it, and others get copies of their own.
 * The struct owns its strings. */
#ifndef MUSTER_KEEPER_FILES_KEPT_COPY_H
#define MUSTER_KEEPER_FILES_KEPT_COPY_H

#include "keeper/files/copy.h"
#include "transport/protocol/message.h"

struct kept_copy {
    char *cache, *path;
    char *root; /* of the copy, without links */
    int lock;
    long long limit;    /* for the cache */
    bool was_cut_short; /* its last run did not end with all at home */
    bool has_grown;
    int stored; /* entries in its index file, where a later one replaces an earlier; 0 if it is
                   damaged */

    char *rescued; /* the directory of the files that kept_copy_rescue() has moved; or NULL */
    int rescued_count;
    char first_rescued[256]; /* its path, for the user */
};

/* Takes the copy with the request's key and `variant`, and marks it with `run`, a text that stands
 * for the run. Close it whatever the result. */
int kept_copy_open(struct kept_copy *self, const struct directory_message *request,
                   const char *variant, const char *run, struct error *err);

/* Takes the copy that the path `inner` lies in, if that run has left it unfinished, and no other
 * has had it since. Close it only after a success. */
bool kept_copy_resume(struct kept_copy *self, const char *inner, const char *run);

/* Unless `is_finished`, the next run takes the changes in it for results that never came home. */
void kept_copy_close(struct kept_copy *self, bool is_finished);

void kept_copy_load(struct kept_copy *self, struct copy *copy); /* its index */
void kept_copy_save(struct kept_copy *self, struct copy *copy);

/* The last long list that the copy was updated from, for ship/archive/list_patch.h. The caller
 * frees the result. */
struct bytes kept_copy_read_list(const struct kept_copy *self);
void kept_copy_save_list(const struct kept_copy *self, struct bytes list);

/* Moves a file out of the copy, to where nothing deletes it. Returns -1 with errno. */
int kept_copy_rescue(struct kept_copy *self, struct copy *copy, const char *path);

/* No later run will use or remove it, since processes go on in it. */
void kept_copy_give_away(struct kept_copy *self);

int kept_copy_make_room(const struct kept_copy *self, long long bytes, struct error *err);

#endif
