/* Parses host lists: -H, hostfiles, Hydra's forms, spawn keys and batch schedulers' allocations.
 * Everything here reads text; the caller opens files. A zeroed list is empty, and a list owns its
 * strings. muster-hostfile(5) gives the syntax. */
#ifndef MUSTER_MAPPER_HOSTS_HOSTS_H
#define MUSTER_MAPPER_HOSTS_HOSTS_H

#include <stddef.h>

#include "util/error.h"
#include "util/strv.h"

/* The forms share one grammar. They differ in separators and in the meaning of a bare name, which
 * is a name without a slot count. */
enum host_syntax {
    HOSTS_LIST,       /* -H and the spawn keys host and add-host: a bare name states no limit */
    HOSTS_FILE,       /* --hostfile: a bare name has one slot for each core */
    HOSTS_HYDRA_LIST, /* -hosts: a bare name has one slot, and ranks wrap round the list */
    HOSTS_HYDRA_FILE, /* -f: likewise */
    HOSTS_ADD_LIST,   /* add-host: allows +N and -N too; its entries become HOSTS_LIST */
    HOSTS_ADD_FILE,   /* add-hostfile: the same, and its entries become HOSTS_FILE */
};

enum {
    SLOTS_UNSTATED = -1,
    SLOTS_AUTO = -2,     /* name:* or name:auto */
    SLOTS_ADJUSTED = -3, /* name:+N or name:-N */
};

/* One mention of a host, that is, one occurrence of its name in a list. */
struct host_entry {
    char *name;    /* as written, without user@ or an address's brackets */
    char *user;    /* NULL when not given */
    int port;      /* 0 when not given */
    int slots;     /* a count, or one of the SLOTS_ values */
    int max_slots; /* 0 for no limit */
    enum host_syntax syntax;
    bool has_colon;   /* the count is written as name:N */
    int adjustment;   /* for SLOTS_ADJUSTED */
    char *topology;   /* the FILE of topology=FILE; NULL when not given */
    bool has_binding; /* it has Hydra's binding=, which muster does not obey */
};

struct host_list {
    struct host_entry *entries; /* in the order written, ranges expanded */
    int count;
};

/* Appends the hosts in `size` bytes of text, and refuses text that names none. Errors begin with
 * `label`: the option for a list, and for a file its path, to which the line number is added.
 * After a failure the list is as it was. */
int host_list_parse(struct host_list *list, const char *text, size_t size, enum host_syntax syntax,
                    const char *label, struct error *err);

/* Appends the hosts of one line, already split into words: NAME, then any KEYWORD=VALUE. */
int host_list_parse_words(struct host_list *list, const struct strv *words, enum host_syntax syntax,
                          struct error *err);

/* Both append copies, so adding to an empty list copies. */
void host_list_add(struct host_list *list, const struct host_entry *entry);
void host_list_add_all(struct host_list *list, const struct host_list *more);
void host_list_clear(struct host_list *list);

/* The scheduler whose allocation `env` describes ("Slurm", "PBS", "LSF", "SGE"), or NULL. */
const char *scheduler_name(const struct strv *env);

/* The path of the file that holds that allocation, or NULL when the variables say it all. */
const char *scheduler_file(const struct strv *env);

/* Appends the allocation's hosts, if there is an allocation. `text` is the content of
 * scheduler_file(), or NULL if there is no such file. */
int scheduler_hosts(struct host_list *list, const struct strv *env, const char *text, size_t size,
                    struct error *err);

#endif
