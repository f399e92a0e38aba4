/* Turns a rank's spawn request and its info keys into a job. */
#ifndef MUSTER_HNP_CORE_SPAWN_H
#define MUSTER_HNP_CORE_SPAWN_H

#include "hnp/core/state.h"

/* The new job answers the asker, once, whatever becomes of it. */
void spawn_begin(struct job *parent, const struct message *request, struct asker asker);

/* Reads MPI's `soft` syntax, "1:8,16,20:40:10", into the sizes from 1 to `most` that it allows. */
int spawn_parse_soft(const char *text, int most, struct ints *sizes, struct error *err);

#endif
