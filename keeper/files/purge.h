/* Answers MSG_PURGE: removes what muster keeps on this host. It goes by the names that muster
 * gives, in folders that are this user's own, and follows no link there. muster-files(7) has the
 * rules. */
#ifndef MUSTER_KEEPER_FILES_PURGE_H
#define MUSTER_KEEPER_FILES_PURGE_H

#include "keeper/run/local_run.h"

void purge_answer(struct local_run *run, const struct message *request);

#endif
