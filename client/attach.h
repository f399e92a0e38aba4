/* --attach and --cancel. Each returns the exit status. */
#ifndef MUSTER_CLIENT_ATTACH_H
#define MUSTER_CLIENT_ATTACH_H

enum {
    CANCEL_NEEDS_LOGIN = -1 /* no status: the run's HNP is gone, and its ranks may not be */
};

int client_attach(const char *id);
int client_cancel(char *id);

#endif
