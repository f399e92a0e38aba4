/* Gives a run's ranks their directory on this host, and sends home what they write there. That is
 * the user's own directory if the host shares it, a mount of it, a copy of it, or for preloaded
 * files the run's work directory. Where ranks find it is recorded in `run->directory`. */
#ifndef MUSTER_KEEPER_FILES_DIRECTORY_H
#define MUSTER_KEEPER_FILES_DIRECTORY_H

#include "keeper/files/receiver.h"
#include "keeper/files/write_back.h"

struct run_directory *directory_create(struct local_run *run, struct receiver *receiver);
void directory_free(struct run_directory *self);

/* Both send the reply, now or later. */
void directory_take_request(struct run_directory *self, const struct message *request);
void directory_take_flush(struct run_directory *self, int id);

/* Call before ranks start in `path`. With `is_hosts_own`, --wdir has named it. */
int directory_note_ranks(struct run_directory *self, const char *path, bool is_hosts_own,
                         struct error *err);

/* For the results that an earlier keeper of the run has left in `asked->host.work`. The first sends
 * them home as if ranks had just written them, and returns whether there are any. */
bool directory_resume(struct run_directory *self, const struct recover_message *asked);
void directory_discard(struct run_directory *self, const struct recover_message *asked);

void directory_advance(struct run_directory *self,
                       enum run_activity activity); /* after each event */

const char *directory_with_results(const struct run_directory *self); /* NULL if none come home */
bool directory_is_home(const struct run_directory *self); /* all that ranks have written is */
bool directory_is_over(const struct run_directory *self); /* nothing more will be sent */

/* Call once it is over. Deletes nothing that has not come home. */
void directory_close(struct run_directory *self);

#endif
