/* --attach and --cancel: the commands that take a run's id. Each returns the exit status. */
#ifndef MUSTER_CLIENT_ATTACH_H
#define MUSTER_CLIENT_ATTACH_H

int client_attach(const char *id);
int client_cancel(char *id);

#endif
