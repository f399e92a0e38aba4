/* Scans ssh_config just far enough to tell whether ssh's defaults hold for a host, and if not,
 * which hosts share its settings. What those mean is for `ssh -G` to say. No I/O. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_SCAN_H
#define MUSTER_TRANSPORT_SSH_CONFIG_SCAN_H

#include "transport/ssh/config/algorithms.h"
#include "util/strv.h"

/* Adds the text of each file that matches a glob. False if one cannot be read or trusted. */
typedef bool config_reader(const char *glob, struct strv *texts);

struct config_source {
    config_reader *read;
    const char *home;
    const char *directory; /* of relative Include paths */
};

enum config_need {
    NEED_NOTHING,     /* ssh's defaults hold, bar the algorithm lists */
    NEED_GROUP_QUERY, /* one `ssh -G` speaks for all hosts of the group */
    NEED_HOST_QUERY,
};

struct config_view {
    enum config_need need;
    char *group;                   /* the same for hosts with the same lines; the caller frees it */
    const char *lists[LIST_COUNT]; /* under NEED_NOTHING; NULL where unset */
};

struct ssh_config *ssh_config_create(void);
void ssh_config_free(struct ssh_config *config);

/* Files go in the order in which ssh reads them. */
void ssh_config_scan(struct ssh_config *config, const char *text,
                     const struct config_source *source);

/* For settings that cannot be scanned: every host then needs at least `need`. */
void ssh_config_require(struct ssh_config *config, enum config_need need);

struct config_view ssh_config_view(const struct ssh_config *config, const char *host);

#endif
