#include "mapper/policy/merge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mapper/policy/rankfile.h"
#include "util/alloc.h"
#include "util/limits.h"

/* The mentions of one host while its list is being read. */
struct host_tally {
    struct named_host host; /* first, so that merged_hosts can hold and free the tally */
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

void slots_apply_policy(struct host_slots *slots, const struct map_policy *policy)
{
    if (policy->per_host.value > 0 && has_slots(slots))
        *slots = (struct host_slots){.stated = policy->per_host.value,
                                     .max = slots->max,
                                     .wraps = true,
                                     .elastic = true,
                                     .has_count = true};
    slots->hwthreads = policy->hwthread_slots.value;
}

static struct named_host *find(const struct merged_hosts *merged, const char *name)
{
    return table_get(&merged->by_name, name);
}

static struct named_host *find_or_add(struct merged_hosts *merged, const char *name)
{
    struct named_host *host = find(merged, name);

    if (host == NULL) {
        host = xcalloc(1, sizeof(struct host_tally));
        host->name = xstrdup(name);
        table_put(&merged->by_name, name, host);
        *APPEND(merged->hosts, merged->count) = host;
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

static int add_mention(struct merged_hosts *merged, const struct host_entry *entry,
                       struct error *err)
{
    struct host_tally *tally = (struct host_tally *)find_or_add(merged, entry->name);
    struct host_slots *slots = &tally->host.slots;

    if (entry->slots == SLOTS_ADJUSTED) {
        slots->adjustment = MAX(-LIMIT_RANKS, slots_sum(slots->adjustment, entry->adjustment));
        slots->max = MAX(slots->max, entry->max_slots);
        return add_login(&tally->host, entry->user, entry->port, err);
    }
    tally->mentions++;
    slots->has_count |= entry->slots != SLOTS_UNSTATED || entry->syntax != HOSTS_LIST;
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

/* A bare hostfile line that is the host's only mention takes its count from the allocation,
 * --default-slots or the cores. Among other mentions, it counts as one slot. */
static void finish_tally(struct host_tally *tally, const struct merged_hosts *allocation,
                         int default_slots)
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

static int count_list(struct merged_hosts *merged, const struct host_list *list,
                      const struct merged_hosts *allocation, int default_slots, struct error *err)
{
    for (int i = 0; i < list->count; i++)
        if (add_mention(merged, &list->entries[i], err) < 0)
            return -1;
    for (int i = 0; i < merged->count; i++)
        finish_tally((struct host_tally *)merged->hosts[i], allocation, default_slots);
    return 0;
}

static bool has_bare_line(const struct host_list *list)
{
    for (int i = 0; i < list->count; i++)
        if (list->entries[i].syntax == HOSTS_FILE && list->entries[i].slots == SLOTS_UNSTATED)
            return true;
    return false;
}

int merge_list(struct merged_hosts *merged, const struct host_list *list,
               const struct map_request *request, struct error *err)
{
    struct merged_hosts allocation = {0};
    int status = 0;

    /* Only a bare line needs the allocation, which is too large to count for each program. */
    if (has_bare_line(list))
        status = count_list(&allocation, &request->allocation, &(struct merged_hosts){0},
                            request->default_slots, err);
    if (status == 0)
        status = count_list(merged, list, &allocation, request->default_slots, err);
    for (int i = 0; i < merged->count; i++)
        slots_apply_policy(&merged->hosts[i]->slots, &request->policy);
    merged_clear(&allocation);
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
struct request_lists {
    struct merged_hosts described; /* by hostfiles and the allocation: the first mention wins */
    struct merged_hosts selected;  /* by -H: all programs' mentions add up */
    struct merged_hosts common;    /* the request's hostfile, once a program has used it */
    struct table whole;            /* hosts that a program takes from a file, with no -H */
    bool has_shared;               /* the request's own -H is among `selected` */
};

/* Merges a hostfile or the allocation into the empty `file`, and adds its hosts to `described`. */
static int merge_file(struct request_lists *lists, struct merged_hosts *file,
                      const struct host_list *list, const struct map_request *request,
                      struct error *err)
{
    int status = merge_list(file, list, request, err);

    for (int i = 0; status == 0 && i < file->count; i++) {
        const struct named_host *host = file->hosts[i];
        bool is_new = find(&lists->described, host->name) == NULL;
        struct named_host *known = find_or_add(&lists->described, host->name);

        if (is_new)
            known->slots = host->slots;
        status = add_login(known, host->user, host->port, err);
    }
    return status;
}

static int check_selection(const struct host_list *hosts, const struct merged_hosts *file,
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

/* Adds to `merged`, without their slots yet, the hosts that `selection` takes from `file`, or
 * all of the file's if the selection is empty. */
static int add_selection(struct merged_hosts *merged, struct request_lists *lists,
                         const struct host_list *selection, const struct merged_hosts *file,
                         struct error *err)
{
    for (int i = 0; i < selection->count; i++) {
        find_or_add(merged, selection->entries[i].name);
        if (add_mention(&lists->selected, &selection->entries[i], err) < 0)
            return -1;
    }
    for (int i = 0; selection->count == 0 && i < file->count; i++)
        table_put(&lists->whole, file->hosts[i]->name, find_or_add(merged, file->hosts[i]->name));
    return 0;
}

static int add_program_hosts(struct merged_hosts *merged, struct request_lists *lists,
                             const struct map_request *request, const struct map_program *program,
                             struct error *err)
{
    const struct host_list *hostfile = program_hostfile(request, program);
    const struct host_list *selection = program_selection(request, program);
    struct merged_hosts own = {0}, *file = hostfile == &request->hostfile ? &lists->common : &own;

    if (selection == &request->hosts) {
        if (lists->has_shared)
            return 0;
        lists->has_shared = true;
    }
    int status = hostfile && file->count == 0 ? merge_file(lists, file, hostfile, request, err) : 0;

    if (status == 0)
        status = check_selection(selection, file, err);
    if (status == 0)
        status = add_selection(merged, lists, selection, file, err);
    merged_clear(&own);
    return status;
}

/* Appends the hosts of a rankfile or seq file to a -H list, as bare names. Appends none if the file
 * has a +nI, which refers to another list. */
static void file_as_list(const struct mapping *mapping, struct host_list *list)
{
    int index;

    for (int i = 0; i < mapping->lines.count; i++)
        if (is_relative_host(mapping->lines.entries[i].name, &index))
            return;
    host_list_add_all(list, &mapping->lines);
    for (int i = list->count - mapping->lines.count; i < list->count; i++) {
        list->entries[i].syntax = HOSTS_LIST;
        list->entries[i].slots = SLOTS_UNSTATED;
    }
}

/* The allocation always supplies slot counts. If no list has named a host, the hosts are those of
 * the rankfiles or seq files, or else of the allocation. */
static int add_fallback_hosts(struct merged_hosts *merged, struct request_lists *lists,
                              const struct map_request *request, struct error *err)
{
    struct merged_hosts allocation = {0};
    CLEANUP(host_list_clear) struct host_list lines = {0};
    int status = merge_file(lists, &allocation, &request->allocation, request, err);

    if (status == 0 && merged->count == 0) {
        file_as_list(&request->policy.mapping, &lines);
        for (int i = 0; i < request->program_count; i++)
            if (request->programs[i].policy)
                file_as_list(&request->programs[i].policy->mapping, &lines);
        status = add_selection(merged, lists, &lines, &allocation, err);
    }
    merged_clear(&allocation);
    return status;
}

/* The counts of -H apply, up to the file's max_slots. A bare name may use the file's count. */
static struct host_slots selected_slots(struct host_slots selected, const struct host_slots *file)
{
    if (selected.bare > 0 && file->automatic == 0)
        selected.bare_limit = file->stated;
    if (file->max > 0)
        selected.max = selected.max > 0 ? MIN(selected.max, file->max) : file->max;
    selected.wraps |= file->wraps;
    selected.elastic |= file->elastic;
    return selected;
}

static int resolve_host(struct named_host *host, const struct request_lists *lists,
                        struct error *err)
{
    const struct named_host *described = find(&lists->described, host->name);
    struct named_host *selected = find(&lists->selected, host->name);

    if (selected) {
        finish_tally((struct host_tally *)selected, &lists->described, 0);
        host->slots =
            described ? selected_slots(selected->slots, &described->slots) : selected->slots;
        if (add_login(host, selected->user, selected->port, err) < 0)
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

int merge_request(struct merged_hosts *merged, const struct map_request *request, struct error *err)
{
    struct request_lists lists = {0};
    int status = 0;

    for (int i = 0; status == 0 && i < request->program_count; i++)
        status = add_program_hosts(merged, &lists, request, &request->programs[i], err);
    if (status == 0)
        status = add_fallback_hosts(merged, &lists, request, err);
    for (int i = 0; status == 0 && i < merged->count; i++) {
        status = resolve_host(merged->hosts[i], &lists, err);
        slots_apply_policy(&merged->hosts[i]->slots, &request->policy);
    }
    merged_clear(&lists.described);
    merged_clear(&lists.selected);
    merged_clear(&lists.common);
    table_clear(&lists.whole, NULL);
    return status;
}

void merged_clear(struct merged_hosts *merged)
{
    for (int i = 0; i < merged->count; i++) {
        free(merged->hosts[i]->name);
        free(merged->hosts[i]->user);
        free(merged->hosts[i]);
    }
    free(merged->hosts);
    table_clear(&merged->by_name, NULL);
    *merged = (struct merged_hosts){0};
}
