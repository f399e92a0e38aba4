/* --preload-binary and --preload-files: each keeper gets the run's files before its first plan. */
#ifndef MUSTER_HNP_KEEPERS_PRELOAD_H
#define MUSTER_HNP_KEEPERS_PRELOAD_H

#include "cli/run_spec.h"
#include "hnp/base/context.h"

struct keeper_ref;

/* How far a keeper has got. */
struct transfer {
    int file;
    off_t offset;
    int awaited; /* the id of the piece on its way; 0 for none */
};

/* Appends the paths of the files that `spec` asks for. */
int preload_list(const struct context *context, const struct run_spec *spec, struct strv *paths,
                 struct error *err);

/* Has a program that is preloaded called by its copy's name. */
void preload_rename(const struct run_spec *spec, struct strv *argv);

/* Both send the next piece, unless one is on its way or none is left. */
int preload_send(struct keeper_ref *keeper, const struct strv *paths, struct error *err);
int preload_take_reply(struct keeper_ref *keeper, const struct strv *paths,
                       const struct reply_message *reply, struct error *err);

#endif
