#include "keeper/pmix/neighbours.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

/* A group has the number of its first job. A spawned job has none until it connects. */
enum {
    NO_GROUP = -1
};

void neighbours_add(struct neighbours *self, const struct local_job *job)
{
    if (job->plan && env_get(&job->spec->programs[0].env, "OMPI_PARENT_PORT"))
        free(table_put(&self->groups, job->spec->name, xmemdup(&(int){NO_GROUP}, sizeof(int))));
}

void neighbours_remove(struct neighbours *self, const struct local_job *job)
{
    free(table_remove(&self->groups, job->spec->name));
}

void neighbours_clear(struct neighbours *self)
{
    table_clear(&self->groups, free);
}

bool neighbours_are_grouped(const struct neighbours *self)
{
    return self->groups.count > 0;
}

static int group_of(const struct neighbours *self, const struct local_job *job)
{
    const int *group = table_get(&self->groups, job->spec->name);

    return group ? *group : job->spec->job;
}

static bool is_living(const struct local_rank *rank)
{
    return rank && rank->state != RANK_EXITED && !rank->has_finalized;
}

/* Those on this host. `rank` may be EVERY_RANK. */
static int count_living(const struct local_job *job, int rank)
{
    int count = 0;

    if (rank != EVERY_RANK)
        return is_living(local_job_rank(job, rank));
    for (int i = 0; i < job->rank_count; i++)
        count += is_living(&job->ranks[i]);
    return count;
}

static int count_group(const struct neighbours *self, int group)
{
    int count = 0;

    EACH (job, &self->run->jobs)
        if (group_of(self, job) == group)
            count += count_living(job, EVERY_RANK);
    return count;
}

static bool is_here(const struct neighbours *self, const char *name, int rank)
{
    return local_job_rank(local_job_named(self->run, name), rank) != NULL;
}

/* Open MPI 4 looks for each parent's number among the local peers of the first parent's job, even
 * if that parent is of another. It lists the spawned ranks one by one, where 5 names their job. */
static bool would_be_misread(const struct neighbours *self, const struct local_job *spawned,
                             const struct member *members, int count)
{
    const struct member *first = NULL;
    bool differs = false;

    for (int i = 0; i < count; i++) {
        if (strcmp(members[i].job, spawned->spec->name) != 0) {
            first = first ? first : &members[i];
            differs |= is_here(self, members[i].job, members[i].rank) !=
                       is_here(self, first->job, members[i].rank);
        } else if (members[i].rank == EVERY_RANK) {
            return false;
        }
    }
    return differs;
}

bool neighbours_connect(struct neighbours *self, const struct member *members, int count)
{
    const struct local_job *spawned = NULL;
    int group = NO_GROUP, present = 0;
    bool is_one_group = true;

    for (int i = 0; i < count; i++) {
        const struct local_job *job = local_job_named(self->run, members[i].job);
        int living = job ? count_living(job, members[i].rank) : 0;

        if (living > 0 && group_of(self, job) == NO_GROUP) {
            spawned = job;
        } else if (living > 0) {
            is_one_group &= present == 0 || group == group_of(self, job);
            group = group_of(self, job);
            present += living;
        }
    }
    if (spawned == NULL)
        return is_one_group;
    bool joins = present > 0 && is_one_group && present == count_group(self, group) &&
                 !would_be_misread(self, spawned, members, count);
    *(int *)table_get(&self->groups, spawned->spec->name) = joins ? group : spawned->spec->job;
    return joins;
}
