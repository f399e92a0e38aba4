/* Parses Open MPI's files of MCA parameters: mca-params.conf, and those of --tune. */
#ifndef MUSTER_CLI_PARAMETERS_H
#define MUSTER_CLI_PARAMETERS_H

#include "util/error.h"
#include "util/strv.h"

/* Appends the key and the value of each KEY = VALUE line to `pairs`. With `exports`, the text is a
 * --tune file: its other lines must be --mca and -x options, and `exports` gets the values of -x.
 * With NULL it is Open MPI's own file, whose other lines are skipped. `path` is for errors. */
int parameters_parse(const char *text, const char *path, struct strv *pairs, struct strv *exports,
                     struct error *err);

#endif
