/* Stores the files of --preload-files and --preload-binary in the run's private directory. */
#ifndef MUSTER_KEEPER_START_PRELOAD_H
#define MUSTER_KEEPER_START_PRELOAD_H

#include "keeper/run/local_run.h"

char *preload_directory(const struct run_files *files); /* the caller frees it */
int preload_make_directory(struct run_files *files, struct error *err);

/* Appends a MSG_FILE's data to its file, and replies. */
void preload_store(struct local_run *run, const struct message *request);

#endif
