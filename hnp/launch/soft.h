/* MPI's `soft` info key: the numbers of children that a spawn would settle for. */
#ifndef MUSTER_HNP_LAUNCH_SOFT_H
#define MUSTER_HNP_LAUNCH_SOFT_H

#include "util/ranges.h"

/* Reads "1:8,16,20:40:10" into the sizes from 1 to `most` that it allows, ascending. */
int soft_parse(const char *text, int most, struct ints *sizes, struct error *err);

#endif
