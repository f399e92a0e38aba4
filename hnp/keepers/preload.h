/* --preload-binary and --preload-files: each keeper gets the run's files before its first plan. */
#ifndef MUSTER_HNP_KEEPERS_PRELOAD_H
#define MUSTER_HNP_KEEPERS_PRELOAD_H

#include "cli/run_spec.h"
#include "hnp/base/context.h"
#include "util/table.h"

struct keeper_ref;
struct keeper_set;

/* How far a keeper has got. */
struct transfer {
    int file;
    off_t offset;
    int awaited; /* the id of the piece on its way; 0 for none */
};

/* A run's files. One piece is read at a time, for all the keepers that are due to get it. */
struct preloads {
    struct strv paths;
    bool is_listed;        /* `paths` is whole */
    struct table problems; /* until then, by each path tried: why it cannot be read, or "" */
    struct {
        int id; /* 0 while nothing is being read */
        char *path;
        off_t offset;
        double since; /* INFINITY once the user knows of the wait */
    } load;
};

void preloads_clear(struct preloads *preloads);

/* Goes on to find the files that the run asks for, until `is_listed`. */
int preloads_list(struct preloads *preloads, struct keeper_set *keepers, struct context *context,
                  struct error *err);

/* Has the next piece read, if a keeper waits for one. */
int preloads_advance(struct preloads *preloads, struct keeper_set *keepers, struct context *context,
                     struct error *err);

/* As hnp_take_file(). Fails if keepers were waiting for it in vain. */
int preloads_take_file(struct preloads *preloads, struct keeper_set *keepers,
                       const struct file_content *content, const struct error *err);

/* Has a program that is preloaded called by its copy's name. */
void preload_rename(const struct run_spec *spec, struct strv *argv);

int preload_take_reply(struct keeper_ref *keeper, const struct reply_message *reply,
                       struct error *err);
bool preload_is_done(const struct preloads *preloads, const struct keeper_ref *keeper);

#endif
