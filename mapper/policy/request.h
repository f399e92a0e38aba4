/* A job to be mapped: its programs, host lists and policy. The caller connects to the hosts that
 * request_hosts() gives, learns their topologies, and then calls map_job(). A zeroed request is
 * empty; a request owns all it points to. */
#ifndef MUSTER_MAPPER_POLICY_REQUEST_H
#define MUSTER_MAPPER_POLICY_REQUEST_H

#include "mapper/hosts/slots.h"
#include "mapper/policy/policy.h"

/* A program with neither list uses the request's lists. If those are empty too, it may use every
 * host that the request names. */
struct map_program {
    int rank_count;            /* 0 leaves it to the slots and the policy */
    struct host_list hosts;    /* -H, or a spawn's host or add-host; selects from any hostfile */
    struct host_list hostfile; /* this program's own, in place of the request's */
    struct map_policy *policy; /* what it states beyond the request's policy; NULL for nothing */
    int threads;               /* that OMP_NUM_THREADS gives each rank; 0 if that is unset */
    int most_ranks; /* MAX of -n MIN:MAX, else 0; the caller chooses a `rank_count` from MIN up */
};

struct map_request {
    struct map_policy policy;     /* the first program's, and the default for the rest */
    struct host_list hosts;       /* a -H that programs share, so that its slots count once */
    struct host_list hostfile;    /* for all programs: --hostfile, or Hydra's -f or -hosts */
    struct host_list allocation;  /* a batch scheduler's hosts: used if no list names any, and for
                                     the slot counts of bare names */
    int default_slots;            /* for a bare hostfile line; 0 means the host's core count */
    struct map_program *programs; /* grown with APPEND */
    int program_count;
};

struct named_host {
    char *name;
    char *user; /* NULL when not given */
    int port;   /* 0 when not given */
    struct host_slots slots;
};

struct named_hosts {
    struct named_host *items;
    int count;
};

/* Fills `hosts` with the distinct hosts that the request names, in order of first mention. If it
 * names none, gives the local host as `local_name`, or no host if that is NULL. Fails for every
 * error that can be found without the hosts' topologies. Release `hosts` with
 * named_hosts_clear(). */
int request_hosts(const struct map_request *request, const char *local_name,
                  struct named_hosts *hosts, struct error *err);

/* For add-host: as request_hosts(), but they include hosts without slots, such as name:-2. The
 * first reads a whole request, and the second one list. */
int request_changes(const struct map_request *request, struct named_hosts *hosts,
                    struct error *err);
int host_list_changes(const struct host_list *list, struct named_hosts *hosts, struct error *err);

/* The policy that holds for a program. It borrows from the request. */
struct map_policy program_policy(const struct map_request *request, int index);
bool has_own_mapping(const struct map_program *program);
bool request_wants_gpus(const struct map_request *request); /* whether any program does */

/* Checks the rank counts and the policies. request_hosts() and map_job() both call it. */
int request_check(const struct map_request *request, struct error *err);

void named_hosts_clear(struct named_hosts *hosts);

void map_program_clear(struct map_program *program);
void map_request_copy(struct map_request *copy, const struct map_request *request);
void map_request_clear(struct map_request *request);

#endif
