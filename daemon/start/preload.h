/* The files that the HNP sends ahead of the ranks. They lie in the run's private directory. */
#ifndef MUSTER_DAEMON_START_PRELOAD_H
#define MUSTER_DAEMON_START_PRELOAD_H

#include "daemon/keeper.h"

char *preload_directory(const struct estate *estate); /* the caller frees it */
int preload_make_directory(struct estate *estate, struct error *err);

/* Appends a MSG_FILE's data to its file, and replies. */
void preload_store(struct keeper *keeper, const struct message *request);

#endif
