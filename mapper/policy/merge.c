#include "mapper/policy/merge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mapper/policy/rankfile.h"
#include "util/alloc.h"

/* The mentions of one host while its list is being read. */
struct tally {
    struct named_host host; /* first, so that a census can hold and free a tally as one */
    int mentions;
    int bare_lines;  /* of a hostfile */
    int unlimited;   /* slots from mentions without max_slots */
    bool open_ended; /* one of those is name:*, whose count is not known yet */
};

bool is_hydra_entry(const struct host_entry *entry)
{
    return entry->syntax == HOSTS_HYDRA_LIST || entry->syntax == HOSTS_HYDRA_FILE;
}

bool has_own_list(const struct map_program *program)
{
    return program->hosts.count > 0 || program->hostfile.count > 0;
}

bool has_slots(const struct host_slots *slots)
{
    return slots->stated > 0 || slots->automatic > 0 || slots->bare > 0;
}

void slots_apply_policy(struct host_slots *slots, const struct map_policy *policy)
{
    if (policy->per_host.value > 0 && has_slots(slots))
        *slots = (struct host_slots){
            .stated = policy->per_host.value, .max = slots->max, .wraps = true, .elastic = true};
    slots->hwthreads = policy->hwthread_slots.value;
}

static struct named_host *find(const struct census *census, const char *name)
{
    return table_get(&census->by_name, name);
}

static struct named_host *find_or_add(struct census *census, const char *name)
{
    struct named_host *host = find(census, name);

    if (host == NULL) {
        host = xcalloc(1, sizeof(struct tally));
        host->name = xstrdup(name);
        table_put(&census->by_name, name, host);
        *APPEND(census->hosts, census->count) = host;
    }
    return host;
}

static int add_login(struct named_host *host, const char *user, int port, struct error *err)
{
    if (user && host->user && strcmp(user, host->user) != 0)
        return fail(err, "%s is given two users, %s and %s; keep one", host->name, host->user,
                    user);
    if (port && host->port && port != host->port)
        return fail(err, "%s is given two ports, %d and %d; name each in ssh_config instead",
                    host->name, host->port, port);
    if (host->user == NULL)
        host->user = xstrdup(user);
    if (host->port == 0)
        host->port = port;
    return 0;
}

static int add_mention(struct census *census, const struct host_entry *entry, struct error *err)
{
    struct tally *tally = (struct tally *)find_or_add(census, entry->name);
    struct host_slots *slots = &tally->host.slots;

    tally->mentions++;
    if (entry->slots == SLOTS_AUTO)
        slots->automatic++;
    else if (entry->slots != SLOTS_UNSTATED)
        slots->stated = slots_sum(slots->stated, entry->slots);
    else if (is_hydra_entry(entry))
        slots->stated = slots_sum(slots->stated, 1);
    else if (entry->syntax == HOSTS_FILE)
        tally->bare_lines++;
    else
        slots->bare++;
    if (entry->max_slots > 0)
        slots->max = slots_sum(slots->max, entry->max_slots);
    else if (entry->slots == SLOTS_AUTO)
        tally->open_ended = true;
    else
        tally->unlimited = slots_sum(tally->unlimited, entry->slots < 0 ? 1 : entry->slots);
    if (is_hydra_entry(entry))
        slots->wraps = slots->elastic = true;
    return add_login(&tally->host, entry->user, entry->port, err);
}

/* A lone bare line leaves the count open; among other lines it is one slot. */
static void close_tally(struct tally *tally, const struct census *allocation, int default_slots)
{
    struct host_slots *slots = &tally->host.slots;
    const struct named_host *allocated = find(allocation, tally->host.name);

    if (tally->bare_lines == 0 || tally->mentions > 1)
        slots->stated = slots_sum(slots->stated, tally->bare_lines);
    else if (allocated)
        *slots = allocated->slots;
    else if (default_slots > 0)
        slots->stated = default_slots;
    else
        slots->automatic = 1;
    if (slots->max > 0)
        slots->max = tally->open_ended ? 0 : slots_sum(slots->max, tally->unlimited);
}

static int count_list(struct census *census, const struct host_list *list,
                      const struct census *allocation, int default_slots, struct error *err)
{
    for (int i = 0; i < list->count; i++)
        if (add_mention(census, &list->entries[i], err) < 0)
            return -1;
    for (int i = 0; i < census->count; i++)
        close_tally((struct tally *)census->hosts[i], allocation, default_slots);
    return 0;
}

static bool has_bare_line(const struct host_list *list)
{
    for (int i = 0; i < list->count; i++)
        if (list->entries[i].syntax == HOSTS_FILE && list->entries[i].slots == SLOTS_UNSTATED)
            return true;
    return false;
}

int census_of_list(struct census *census, const struct host_list *list,
                   const struct map_request *request, struct error *err)
{
    struct census allocation = {0};
    int status = 0;

    /* Only a bare line needs the allocation, which is too large to count for each program. */
    if (has_bare_line(list))
        status = count_list(&allocation, &request->allocation, &(struct census){0},
                            request->default_slots, err);
    if (status == 0)
        status = count_list(census, list, &allocation, request->default_slots, err);
    for (int i = 0; i < census->count; i++)
        slots_apply_policy(&census->hosts[i]->slots, &request->policy);
    census_clear(&allocation);
    return status;
}

static const struct host_list *program_hostfile(const struct map_request *request,
                                                const struct map_program *program)
{
    if (program->hostfile.count > 0)
        return &program->hostfile;
    return request->hostfile.count > 0 ? &request->hostfile : NULL;
}

static const struct host_list *program_selection(const struct map_request *request,
                                                 const struct map_program *program)
{
    return has_own_list(program) ? &program->hosts : &request->hosts;
}

const struct host_list *program_list(const struct map_request *request,
                                     const struct map_program *program)
{
    const struct host_list *selection = program_selection(request, program);

    return selection->count > 0 ? selection : program_hostfile(request, program);
}

/* The lists of a request, each kind counted by itself. */
struct lists {
    struct census described; /* by hostfiles and the allocation: the first to name a host wins */
    struct census dashed;    /* by -H: all programs' mentions add up */
    struct census common;    /* the request's hostfile, once a program has used it */
    struct table whole;      /* the hosts that some program takes as described */
    bool has_shared;         /* the request's own -H is among `dashed` */
};

static int describe(struct lists *lists, const struct census *file, struct error *err)
{
    for (int i = 0; i < file->count; i++) {
        const struct named_host *host = file->hosts[i];
        bool is_new = find(&lists->described, host->name) == NULL;
        struct named_host *known = find_or_add(&lists->described, host->name);

        if (is_new)
            known->slots = host->slots;
        if (add_login(known, host->user, host->port, err) < 0)
            return -1;
    }
    return 0;
}

/* Counts a hostfile or the allocation into the empty `file`, and notes what it describes. */
static int read_file(struct lists *lists, struct census *file, const struct host_list *list,
                     const struct map_request *request, struct error *err)
{
    return census_of_list(file, list, request, err) < 0 ? -1 : describe(lists, file, err);
}

static int check_selection(const struct host_list *hosts, const struct census *file,
                           struct error *err)
{
    for (int i = 0; file->count > 0 && i < hosts->count; i++) {
        const char *name = hosts->entries[i].name;
        const struct named_host *listed = find(file, name);

        if (listed == NULL || !has_slots(&listed->slots))
            return fail(err, "%s %s the hostfile, which --host selects from; add it or drop one",
                        name, listed ? "has no slots in" : "is not in");
    }
    return 0;
}

/* Adds to the census, without their slots yet, the hosts that `selection` takes from `file`, or
 * all of the file's if the selection is empty. */
static int enrol(struct census *census, struct lists *lists, const struct host_list *selection,
                 const struct census *file, struct error *err)
{
    for (int i = 0; i < selection->count; i++) {
        find_or_add(census, selection->entries[i].name);
        if (add_mention(&lists->dashed, &selection->entries[i], err) < 0)
            return -1;
    }
    for (int i = 0; selection->count == 0 && i < file->count; i++)
        table_put(&lists->whole, file->hosts[i]->name, find_or_add(census, file->hosts[i]->name));
    return 0;
}

static int enrol_program(struct census *census, struct lists *lists,
                         const struct map_request *request, const struct map_program *program,
                         struct error *err)
{
    const struct host_list *hostfile = program_hostfile(request, program);
    const struct host_list *selection = program_selection(request, program);
    struct census own = {0}, *file = hostfile == &request->hostfile ? &lists->common : &own;

    if (selection == &request->hosts) {
        if (lists->has_shared)
            return 0;
        lists->has_shared = true;
    }
    int status = hostfile && file->count == 0 ? read_file(lists, file, hostfile, request, err) : 0;

    if (status == 0)
        status = check_selection(selection, file, err);
    if (status == 0)
        status = enrol(census, lists, selection, file, err);
    census_clear(&own);
    return status;
}

/* A rankfile or seq file as a -H list of bare names; empty if it counts on another list. */
static void file_as_list(const struct mapping *mapping, struct host_list *list)
{
    int index;

    for (int i = 0; i < mapping->lines.count; i++)
        if (is_relative_host(mapping->lines.entries[i].name, &index))
            return;
    host_list_add_all(list, &mapping->lines);
    for (int i = 0; i < list->count; i++) {
        list->entries[i].syntax = HOSTS_LIST;
        list->entries[i].slots = SLOTS_UNSTATED;
    }
}

/* The allocation describes hosts in any case. It, or the mapping's file, lists them if need be. */
static int enrol_fallback(struct census *census, struct lists *lists,
                          const struct map_request *request, struct error *err)
{
    struct census allocation = {0};
    struct host_list lines = {0};
    int status = read_file(lists, &allocation, &request->allocation, request, err);

    if (status == 0 && census->count == 0) {
        file_as_list(&request->policy.mapping, &lines);
        status = enrol(census, lists, &lines, &allocation, err);
    }
    host_list_clear(&lines);
    census_clear(&allocation);
    return status;
}

/* The counts of -H apply, within the file's max_slots; a bare name rises to the file's count. */
static struct host_slots selected_slots(struct host_slots dashed, const struct host_slots *file)
{
    if (dashed.bare > 0 && file->automatic == 0)
        dashed.bare_limit = file->stated;
    if (file->max > 0)
        dashed.max = dashed.max > 0 ? MIN(dashed.max, file->max) : file->max;
    dashed.wraps |= file->wraps;
    dashed.elastic |= file->elastic;
    return dashed;
}

static int settle(struct named_host *host, const struct lists *lists, struct error *err)
{
    const struct named_host *described = find(&lists->described, host->name);
    struct named_host *dashed = find(&lists->dashed, host->name);

    if (dashed) {
        close_tally((struct tally *)dashed, &lists->described, 0);
        host->slots = described ? selected_slots(dashed->slots, &described->slots) : dashed->slots;
        if (add_login(host, dashed->user, dashed->port, err) < 0)
            return -1;
    }
    if (described == NULL)
        return 0;
    if (table_get(&lists->whole, host->name) &&
        (described->slots.automatic > 0 || described->slots.stated >= host->slots.stated))
        host->slots = described->slots;
    return add_login(host, host->user ? NULL : described->user, host->port ? 0 : described->port,
                     err);
}

int census_of_request(struct census *census, const struct map_request *request, struct error *err)
{
    struct lists lists = {0};
    int status = 0;

    for (int i = 0; status == 0 && i < request->program_count; i++)
        status = enrol_program(census, &lists, request, &request->programs[i], err);
    if (status == 0)
        status = enrol_fallback(census, &lists, request, err);
    for (int i = 0; status == 0 && i < census->count; i++) {
        status = settle(census->hosts[i], &lists, err);
        slots_apply_policy(&census->hosts[i]->slots, &request->policy);
    }
    census_clear(&lists.described);
    census_clear(&lists.dashed);
    census_clear(&lists.common);
    table_clear(&lists.whole, NULL);
    return status;
}

void census_clear(struct census *census)
{
    for (int i = 0; i < census->count; i++) {
        free(census->hosts[i]->name);
        free(census->hosts[i]->user);
        free(census->hosts[i]);
    }
    free(census->hosts);
    table_clear(&census->by_name, NULL);
    *census = (struct census){0};
}
