/* Mappings where a list gives each rank's host: seq and rankfile take one line a rank, and Hydra's
 * lists wrap round. A program starts where the last one to use its list stopped. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/policy/rankfile.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"

struct rank_block {
    struct target *target;
    int ranks;
};

struct sequence {
    struct rank_block *items;
    int count;
};

static int block_size(const struct host_entry *entry, const struct target *target)
{
    if (entry->slots == SLOTS_AUTO || (entry->slots < 0 && entry->syntax == HOSTS_FILE))
        return usable_cpus(target->host->topology, target->host->slots.hwthreads);
    return entry->slots == SLOTS_UNSTATED ? 1 : entry->slots;
}

static void add_blocks(struct sequence *seq, const struct map_job *job,
                       const struct host_list *list)
{
    for (int i = 0; list && i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        struct target *target = usable_target(job, entry->name);

        if (target && entry->slots != 0)
            *APPEND(seq->items, seq->count) =
                (struct rank_block){target, block_size(entry, target)};
    }
}

/* The hosts of the program's list, in order. Without a list it uses those of the other programs, or
 * else every usable host. */
static struct sequence sequence_of(const struct map_job *job, int index)
{
    const struct map_request *request = job->request;
    const struct host_list *own = program_list(request, &request->programs[index]);
    struct sequence seq = {0};

    add_blocks(&seq, job, own);
    for (int i = 0; own == NULL && i < request->program_count; i++)
        add_blocks(&seq, job, program_list(request, &request->programs[i]));
    if (own || seq.count > 0)
        return seq;
    for (int i = 0; i < job->usable_count; i++)
        *APPEND(seq.items, seq.count) =
            (struct rank_block){job->usable[i], MAX(1, job->usable[i]->by_default)};
    return seq;
}

int sequential_count(const struct map_job *job)
{
    if (job->policy.mapping.file)
        return job->policy.mapping.lines.count;
    struct sequence seq = sequence_of(job, 0);
    free(seq.items);
    return MAX(1, seq.count);
}

static struct target *target_of_line(const struct map_job *job, int rank, struct error *err)
{
    const struct mapping *mapping = &job->policy.mapping;
    const char *name = mapping->lines.entries[rank - job->first_line].name;
    struct target *target;
    int index;

    if (is_relative_host(name, &index))
        target = index < job->usable_count ? job->usable[index] : NULL;
    else
        target = usable_target(job, name);
    if (target == NULL)
        error_set(err, "%s puts rank %d on %s, which is not one of the job's %d hosts; list it too",
                  mapping->file, rank - job->first_line, name, job->usable_count);
    return target;
}

int assign_by_lines(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    bool from_file = job->policy.mapping.file != NULL;
    struct sequence seq = from_file ? (struct sequence){0} : sequence_of(job, program->index);
    int start = program->earlier, status = 0;

    if (!from_file && (seq.items == NULL || start + program->count > seq.count))
        status = fail(err,
                      "seq takes a host from the list for each of %d ranks, and the list has "
                      "%d; name hosts again or lower -n",
                      start + program->count, seq.count);
    for (int i = 0; status == 0 && i < program->count; i++) {
        struct target *target =
            from_file ? target_of_line(job, program->first + i, err) : seq.items[start + i].target;

        if (target == NULL)
            status = -1;
        else
            assign_next_rank(job, target);
    }
    free(seq.items);
    for (int i = 0; status == 0 && i < job->usable_count; i++)
        if (job->usable[i]->placed > job->usable[i]->most)
            status = refuse_slots(job, &job->usable[i], 1, 0, err);
    return status;
}

/* Returns the distinct hosts of the sequence. Under -ppn each gets one block, of that size. */
static struct target **distinct_targets(const struct map_job *job, struct sequence *seq, int *count)
{
    CLEANUP_FREE bool *seen = xcalloc((size_t)job->map->host_count, sizeof(bool));
    struct target **targets = xcalloc((size_t)seq->count, sizeof(struct target *));
    int per_host = job->policy.per_host.value;

    *count = 0;
    for (int i = 0; i < seq->count; i++) {
        struct target *target = seq->items[i].target;

        if (!seen[target - job->targets])
            targets[(*count)++] = target;
        seen[target - job->targets] = true;
    }
    for (int i = 0; per_host > 0 && i < *count; i++)
        seq->items[i] = (struct rank_block){targets[i], per_host};
    if (per_host > 0)
        seq->count = *count;
    return targets;
}

/* `spare` is what each pool host can still take; together they can take `count`. */
static void wrap_round(struct map_job *job, const struct program_ranks *program, int count,
                       struct sequence *seq, int *spare)
{
    int end = program->first + count;
    long long lap = 0;

    for (int i = 0; i < seq->count; i++)
        lap += seq->items[i].ranks;
    for (int skip = (int)(program->earlier % MAX(1, lap)); job->assigned < end;) {
        int kept = 0;

        for (int i = 0; i < seq->count; i++) {
            struct rank_block block = seq->items[i];
            int *left = &spare[block.target - job->targets], skipped = MIN(skip, block.ranks);

            skip -= skipped;
            for (int j = skipped; *left > 0 && j < block.ranks && job->assigned < end; j++, --*left)
                assign_next_rank(job, block.target);
            if (*left > 0)
                seq->items[kept++] = block;
        }
        seq->count = kept;
    }
}

int assign_wrapping(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    struct sequence seq = sequence_of(job, program->index);
    CLEANUP_FREE int *spare = xcalloc((size_t)job->map->host_count, sizeof(int));
    int count, total = 0, status = 0;
    CLEANUP_FREE struct target **targets = distinct_targets(job, &seq, &count);

    for (int i = 0; i < count; i++) {
        int capacity = target_capacity(job, targets[i], true);

        spare[targets[i] - job->targets] =
            MAX(0, MIN(targets[i]->most - targets[i]->placed, capacity));
        total = slots_sum(total, spare[targets[i] - job->targets]);
    }
    if (total < program->count)
        status = refuse_room(job, targets, count, program->count, err);
    if (status == 0 || job->keeps_partial)
        wrap_round(job, program, MIN(total, program->count), &seq, spare);
    free(seq.items);
    return status;
}
