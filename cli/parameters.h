/* Parses Open MPI's parameter files. `pairs` gets keys and values in turn. */
#ifndef MUSTER_CLI_PARAMETERS_H
#define MUSTER_CLI_PARAMETERS_H

#include "util/error.h"
#include "util/strv.h"

/* Takes the lines of the form KEY = VALUE. The file is Open MPI's, so others are its to judge. */
int parameters_parse(const char *text, const char *path, struct strv *pairs, struct error *err);
/* A --tune file may also have lines of --mca and -x options. `exports` gets the values of -x. */
int parameters_parse_tuning(const char *text, const char *path, struct strv *pairs,
                            struct strv *exports, struct error *err);

#endif
