#include "mapper/policy/request.h"

#include <stdlib.h>

#include "mapper/policy/merge.h"
#include "util/alloc.h"
#include "util/limits.h"

struct map_policy program_policy(const struct map_request *request, int index)
{
    const struct map_policy *own = request->programs[index].policy;

    return own ? policy_combine(&request->policy, own) : request->policy;
}

bool has_own_mapping(const struct map_program *program)
{
    return program->policy && program->policy->mapping.by != MAP_BY_DEFAULT;
}

bool request_wants_gpus(const struct map_request *request)
{
    for (int i = 0; i < request->program_count; i++)
        if (request->programs[i].policy && policy_wants_gpus(request->programs[i].policy))
            return true;
    return policy_wants_gpus(&request->policy);
}

/* A program's own file counts its ranks from 0, and the job's file counts those of the job. */
static int check_program(const struct map_request *request, int index, long long earlier,
                         struct error *err)
{
    const struct map_program *program = &request->programs[index];
    struct map_policy policy = program_policy(request, index);
    long long lines = program->rank_count + (has_own_mapping(program) ? 0 : earlier);

    if (policy_check(&policy, err) < 0)
        return -1;
    if (policy.mapping.file && lines > policy.mapping.lines.count)
        return fail(err, "%lld ranks need %lld lines, and %s has %d; add lines or lower -n", lines,
                    lines, policy.mapping.file, policy.mapping.lines.count);
    return 0;
}

int request_check(const struct map_request *request, struct error *err)
{
    long long total = 0;

    for (int i = 0; i < request->program_count; i++) {
        int count = request->programs[i].rank_count;

        if (count < 0)
            return fail(err, "%d is not a number of ranks", count);
        if (count == 0 && request->program_count > 1)
            return fail(err, "program %d of %d has no rank count; with several, give each its -n",
                        i + 1, request->program_count);
        if (check_program(request, i, total, err) < 0)
            return -1;
        total += count;
    }
    if (total > LIMIT_RANKS)
        return fail(err, "%lld ranks are more than %d, the limit for a job", total, LIMIT_RANKS);
    return 0;
}

static void add_named(struct named_hosts *hosts, const char *name, const char *user, int port,
                      struct host_slots slots)
{
    *APPEND(hosts->items, hosts->count) =
        (struct named_host){xstrdup(name), xstrdup(user), port, slots};
}

/* Hands over the hosts, if merging went well, and clears `merged`. */
static int take_merged(struct named_hosts *hosts, struct merged_hosts *merged, int status,
                       bool keeps_empty, struct error *err)
{
    *hosts = (struct named_hosts){0};
    for (int i = 0; status == 0 && i < merged->count; i++) {
        const struct named_host *host = merged->hosts[i];

        if (keeps_empty || has_slots(&host->slots))
            add_named(hosts, host->name, host->user, host->port, host->slots);
    }
    if (status == 0 && merged->count > 0 && hosts->count == 0)
        status = fail(err, "every host listed has 0 slots; give one a count, as in: %s slots=4",
                      merged->hosts[0]->name);
    merged_clear(merged);
    return status;
}

static int list_hosts(const struct map_request *request, bool keeps_empty,
                      struct named_hosts *hosts, struct error *err)
{
    struct merged_hosts merged = {0};
    struct map_request padded = *request;
    struct map_program any = {0};

    /* A request for hosts alone names those that a program would run on. */
    if (request->program_count == 0) {
        padded.programs = &any;
        padded.program_count = 1;
    }
    int status = request_check(&padded, err) < 0 ? -1 : merge_request(&merged, &padded, err);

    return take_merged(hosts, &merged, status, keeps_empty, err);
}

int request_hosts(const struct map_request *request, const char *local_name,
                  struct named_hosts *hosts, struct error *err)
{
    int status = list_hosts(request, false, hosts, err);

    if (status == 0 && hosts->count == 0 && local_name) {
        struct host_slots slots = {.stated = request->default_slots,
                                   .automatic = request->default_slots == 0,
                                   .elastic = true};

        slots_apply_policy(&slots, &request->policy);
        add_named(hosts, local_name, NULL, 0, slots);
    }
    return status;
}

int request_changes(const struct map_request *request, struct named_hosts *hosts, struct error *err)
{
    return list_hosts(request, true, hosts, err);
}

int host_list_changes(const struct host_list *list, struct named_hosts *hosts, struct error *err)
{
    struct merged_hosts merged = {0};
    int status = merge_list(&merged, list, &(struct map_request){0}, err);

    return take_merged(hosts, &merged, status, true, err);
}

void named_hosts_clear(struct named_hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++) {
        free(hosts->items[i].name);
        free(hosts->items[i].user);
    }
    free(hosts->items);
    *hosts = (struct named_hosts){0};
}

void map_request_copy(struct map_request *copy, const struct map_request *request)
{
    *copy = (struct map_request){.default_slots = request->default_slots};
    policy_copy(&copy->policy, &request->policy);
    host_list_add_all(&copy->hosts, &request->hosts);
    host_list_add_all(&copy->hostfile, &request->hostfile);
    host_list_add_all(&copy->allocation, &request->allocation);
    for (int i = 0; i < request->program_count; i++) {
        const struct map_program *from = &request->programs[i];
        struct map_program *program = APPEND(copy->programs, copy->program_count);

        *program =
            (struct map_program){from->rank_count, .threads = from->threads, from->most_ranks};
        host_list_add_all(&program->hosts, &from->hosts);
        host_list_add_all(&program->hostfile, &from->hostfile);
        if (from->policy) {
            program->policy = xmalloc(sizeof *program->policy);
            policy_copy(program->policy, from->policy);
        }
    }
}

void map_program_clear(struct map_program *program)
{
    host_list_clear(&program->hosts);
    host_list_clear(&program->hostfile);
    if (program->policy)
        policy_clear(program->policy);
    free(program->policy);
}

void map_request_clear(struct map_request *request)
{
    policy_clear(&request->policy);
    host_list_clear(&request->hosts);
    host_list_clear(&request->hostfile);
    host_list_clear(&request->allocation);
    for (int i = 0; i < request->program_count; i++)
        map_program_clear(&request->programs[i]);
    free(request->programs);
    *request = (struct map_request){0};
}
