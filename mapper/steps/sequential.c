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
    long long before; /* the ranks of the blocks before it */
};

struct sequence {
    struct rank_block *items;
    int count;

    /* For a list that wraps round. */
    struct target **targets; /* each of its hosts once */
    int target_count;
    int full_count; /* so many of those, from the first on, can take no more */
    long long lap;  /* the ranks of all blocks */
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
                (struct rank_block){target, .ranks = block_size(entry, target)};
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
            (struct rank_block){job->usable[i], .ranks = MAX(1, job->usable[i]->by_default)};
    return seq;
}

/* Under -ppn each host gets one block, of that size. */
static void prepare_to_wrap(const struct map_job *job, struct sequence *seq)
{
    CLEANUP_FREE bool *seen = xcalloc((size_t)job->map->host_count, sizeof(bool));
    int per_host = job->policy.per_host.value;

    seq->targets = xcalloc((size_t)seq->count, sizeof(struct target *));
    for (int i = 0; i < seq->count; i++) {
        struct target *target = seq->items[i].target;

        if (!seen[target - job->targets])
            seq->targets[seq->target_count++] = target;
        seen[target - job->targets] = true;
    }
    if (per_host > 0)
        seq->count = seq->target_count;
    for (int i = 0; i < seq->count; i++) {
        if (per_host > 0)
            seq->items[i] = (struct rank_block){seq->targets[i], .ranks = per_host};
        seq->items[i].before = seq->lap;
        seq->lap += seq->items[i].ranks;
    }
}

/* A group's programs without a list of their own share one. Give it to put_sequence(). */
static struct sequence *get_sequence(struct map_job *job, int index)
{
    bool is_common = !has_own_list(&job->request->programs[index]);

    if (is_common && job->common_sequence)
        return job->common_sequence;
    struct sequence *seq = xmalloc(sizeof *seq);

    *seq = sequence_of(job, index);
    if (job->wraps)
        prepare_to_wrap(job, seq);
    if (is_common)
        job->common_sequence = seq;
    return seq;
}

static void put_sequence(const struct map_job *job, struct sequence *seq)
{
    if (seq != job->common_sequence)
        sequence_free(seq);
}

void sequence_free(struct sequence *seq)
{
    if (seq == NULL)
        return;
    free(seq->items);
    free(seq->targets);
    free(seq);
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

/* Earlier groups may have had other limits, so a group's first program has all hosts checked. */
static int check_slots(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    bool may_exceed = program->index == job->group->first_program;

    for (int i = program->first; i < job->assigned; i++) {
        const struct target *target = &job->targets[job->map->ranks[i].host];

        may_exceed |= target->placed > target->most;
    }
    for (int i = 0; may_exceed && i < job->usable_count; i++)
        if (job->usable[i]->placed > job->usable[i]->most)
            return refuse_slots(job, &job->usable[i], 1, 0, err);
    return 0;
}

int assign_by_lines(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    struct sequence *seq = job->policy.mapping.file ? NULL : get_sequence(job, program->index);
    int start = program->earlier, status = 0;

    if (seq && (seq->items == NULL || start + program->count > seq->count))
        status = fail(err,
                      "seq takes a host from the list for each of %d ranks, and the list has "
                      "%d; name hosts again or lower -n",
                      start + program->count, seq->count);
    for (int i = 0; status == 0 && i < program->count; i++) {
        struct target *target =
            seq ? seq->items[start + i].target : target_of_line(job, program->first + i, err);

        if (target == NULL)
            status = -1;
        else
            assign_next_rank(job, target);
    }
    put_sequence(job, seq);
    return status < 0 ? -1 : check_slots(job, program, err);
}

/* How many more of this program's ranks the host can take. */
static int spare_of(const struct map_job *job, struct target *target)
{
    return MAX(0, MIN(target->most - target->placed,
                      target_capacity(job, target, true) - target->pending));
}

/* Counts no further than `enough`. */
static int count_spare(const struct map_job *job, struct sequence *seq, int enough)
{
    int total = 0;

    for (int i = seq->full_count; i < seq->target_count && total < enough; i++) {
        total = slots_sum(total, spare_of(job, seq->targets[i]));
        seq->full_count += total == 0;
    }
    return MIN(total, enough);
}

static int compare_to_block(const void *rank, const void *element)
{
    const struct rank_block *block = element;
    long long offset = *(const long long *)rank - block->before;

    return offset < 0 ? -1 : offset >= block->ranks;
}

/* Returns whether the host could take more. */
static bool fill_block(struct map_job *job, struct target *target, int ranks, int end)
{
    int spare = spare_of(job, target);

    for (; spare > 0 && ranks > 0 && job->assigned < end; spare--, ranks--)
        assign_next_rank(job, target);
    return spare > 0;
}

/* Assigns the ranks up to `end`, which must fit. Later laps leave out the hosts that are full. */
static void wrap_round(struct map_job *job, const struct sequence *seq, int earlier, int end)
{
    long long start = earlier % seq->lap;
    const struct rank_block *first =
        bsearch(&start, seq->items, (size_t)seq->count, sizeof *first, compare_to_block);
    CLEANUP_FREE struct rank_block *open = NULL;
    int count = 0;

    for (int i = 0; i < seq->count && job->assigned < end; i++) {
        struct rank_block block = seq->items[(first - seq->items + i) % seq->count];

        if (fill_block(job, block.target, block.ranks - (i ? 0 : (int)(start - block.before)), end))
            *APPEND(open, count) = block;
    }
    for (int kept = 0; job->assigned < end; count = kept, kept = 0)
        for (int i = 0; i < count; i++)
            if (fill_block(job, open[i].target, open[i].ranks, end))
                open[kept++] = open[i];
}

int assign_wrapping(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    struct sequence *seq = get_sequence(job, program->index);
    int fitting = count_spare(job, seq, program->count), status = 0;

    if (fitting < program->count)
        status = refuse_room(job, seq->targets, seq->target_count, program->count, err);
    if (fitting > 0 && (status == 0 || job->keeps_partial))
        wrap_round(job, seq, program->earlier, program->first + fitting);
    put_sequence(job, seq);
    return status;
}
