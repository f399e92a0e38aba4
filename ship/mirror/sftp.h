/* Serves the user's directory to a host's sshfs, for --mount, with OpenSSH's sftp-server. That
 * would serve all that its user can reach, so it is confined: to a root of its own that holds
 * nothing else of the user's, or where there are no namespaces, by Landlock. */
#ifndef MUSTER_SHIP_MIRROR_SFTP_H
#define MUSTER_SHIP_MIRROR_SFTP_H

#include "util/error.h"

#define SFTP_OPTION "--serve-sftp"

/* Starts a server, which is no child of the caller's and ends when `socket` is closed. `directory`
 * is a real path, and `rules` are for ignore.h. Does not wait; the caller closes both descriptors.
 * What goes wrong is written to `errors`, unless that is -1. */
void sftp_start(const char *directory, const char *rules, int socket, int errors);

/* Tries that out, and waits for the result. */
int sftp_try(const char *directory, const char *rules, struct error *err);

/* The role that sftp_start() gives a new muster: it confines itself, and becomes the server. */
_Noreturn void sftp_main(const char *directory, char *const *protected_names);

#endif
