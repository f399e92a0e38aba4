/* --preload-binary and --preload-files: each keeper gets the run's files before its first plan. */
#ifndef MUSTER_HNP_CORE_PRELOAD_H
#define MUSTER_HNP_CORE_PRELOAD_H

#include "hnp/core/state.h"

/* Lists the files of a run's first job, and has its programs called by their copies' names. */
int preload_prepare(struct job *job, struct error *err);

/* Does the same for a spawn of a program that is preloaded. */
void preload_rename(const struct run *run, struct strv *argv);

/* Sends the post the next piece, unless one is on its way or none is left. */
void preload_continue(struct post *post);
void preload_answered(struct post *post, const struct reply_message *reply);
bool preload_is_done(const struct job *job);

#endif
