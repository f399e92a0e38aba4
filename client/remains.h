/* The file in a run's record that says what the run has left on its hosts: MSG_REMAINS as the HNP
 * has sent it. A run that was not detached has a record only while it needs this file. */
#ifndef MUSTER_CLIENT_REMAINS_H
#define MUSTER_CLIENT_REMAINS_H

#include <stdio.h>

#include "transport/protocol/message.h"

/* The caller frees both. */
char *remains_path(const char *id);
char *remains_encode(const struct message *message);

/* Waits for the disk. If no host is listed, removes the file, and all that serves only --fetch. */
int remains_store(const struct message *message, struct error *err);

/* Fails with errno ENOENT if there is none. Release the message whatever the result. */
int remains_load(const char *id, struct message *message, struct error *err);

bool remains_may_run(const struct remains_message *remains); /* whether ranks or a daemon may */

/* The part of --status that lists the runs which are over, and have something to fetch. */
void remains_print(FILE *out);
void remains_print_json(FILE *out);

#endif
