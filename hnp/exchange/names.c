#include "hnp/exchange/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/run/plan.h"
#include "util/status.h"

static const double SECONDS_TO_EXPLAIN = 5;

struct name {
    TAILQ_ENTRY(name) siblings;
    char *key, *value;
    const struct run *run;
    char *job; /* its name, since the job may end first */
    int rank;
    bool once, was_read;
};

struct closed_port {
    TAILQ_ENTRY(closed_port) siblings;
    const struct run *run;
    int children; /* the number of their job, which may end first */
    char *prefix;
    bool had_met; /* the job's `has_met_parent`: only the last exchange can remain */
};

void names_init(struct names *names)
{
    TAILQ_INIT(&names->published);
    TAILQ_INIT(&names->lookups);
    TAILQ_INIT(&names->closed_ports);
}

static struct name *find(const struct names *names, const struct run *run, const char *key)
{
    struct name *name, *foreign = NULL;

    TAILQ_FOREACH (name, &names->published, siblings) {
        if (strcmp(name->key, key) != 0)
            continue;
        if (name->run == run)
            return name;
        if (foreign == NULL)
            foreign = name;
    }
    return foreign;
}

static void remove_name(struct names *names, struct name *name)
{
    TAILQ_REMOVE(&names->published, name, siblings);
    free(name->key);
    free(name->value);
    free(name->job);
    free(name);
}

static bool are_all_published(const struct names *names, const struct lookup *lookup)
{
    for (int i = 0; i < lookup->keys.count; i++)
        if (find(names, lookup->run, lookup->keys.items[i]) == NULL)
            return false;
    return true;
}

/* Answers with `status` unless the lookup has had its answer. */
static void end_lookup(struct names *names, struct lookup *lookup, enum reply_status status)
{
    TAILQ_REMOVE(&names->lookups, lookup, siblings);
    answer_status(&lookup->asker, status, NULL);
    strv_clear(&lookup->keys);
    free(lookup);
}

/* Answers with the names that exist. */
static void complete_lookup(struct names *names, struct lookup *lookup)
{
    struct found_reply found = {0};

    for (int i = 0; i < lookup->keys.count; i++) {
        struct name *name = find(names, lookup->run, lookup->keys.items[i]);
        struct job *job = name ? table_get(lookup->run->all_jobs, name->job) : NULL;

        if (job) {
            plan_introduce(lookup->asker.keeper, job);
            job_note_name_read(job);
        }
        if (name == NULL)
            continue;
        *APPEND(found.entries, found.entry_count) =
            (struct entry){name->key, name->value, name->job, name->rank};
        name->was_read = true;
    }
    if (found.entry_count)
        answer(&lookup->asker, (struct message){.found = found});
    end_lookup(names, lookup, REPLY_NOT_FOUND);
    free(found.entries);
    EACH (name, &names->published)
        if (name->once && name->was_read)
            remove_name(names, name);
}

static struct closed_port *find_closed_port(const struct names *names, const struct lookup *lookup)
{
    EACH (port, &names->closed_ports)
        if (port->run == lookup->run && lookup->keys.count == 1 &&
            starts_with(lookup->keys.items[0], port->prefix))
            return port;
    return NULL;
}

/* For a lookup under a closed port: kills the children, and fails the lookup if it is the
 * parent's. */
static void fail_at_port(struct names *names, struct lookup *lookup, struct closed_port *port)
{
    struct job *children = run_find_job(port->run, port->children),
               *asking = run_find_job(lookup->run, lookup->job);

    if (children)
        job_refuse(children, STATUS_FAILED, "a rank was lost while the two sides were meeting");
    if (asking == NULL || asking == children)
        return;
    /* Open MPI ignores an error in the last swap, and returns a broken communicator. */
    if (port->had_met)
        job_fail_parent(asking, lookup->rank);
    else
        end_lookup(names, lookup, REPLY_NOT_FOUND);
}

void names_lookup(struct names *names, struct job *job, const struct message *message,
                  struct asker asker)
{
    struct lookup *lookup = xmalloc(sizeof *lookup);
    double now = job->request->context->now;

    *lookup = (struct lookup){
        .asker = asker,
        .run = job->run,
        .job = job->number,
        .rank = message->from.rank,
        .since = now,
        .deadline = message->keys.timeout ? now + message->keys.timeout : INFINITY,
    };
    strv_add_all(&lookup->keys, &message->keys.keys);
    TAILQ_INSERT_TAIL(&names->lookups, lookup, siblings);
    struct closed_port *port = message->keys.wait ? find_closed_port(names, lookup) : NULL;

    if (port && (!port->had_met || !are_all_published(names, lookup)))
        fail_at_port(names, lookup, port);
    else if (!message->keys.wait || are_all_published(names, lookup))
        complete_lookup(names, lookup);
}

void names_publish(struct names *names, const struct job *job, const struct message *message,
                   struct asker asker)
{
    const struct publish_message *publish = &message->publish;

    /* Names published with `once` may have duplicates, as when two clients connect to one port. */
    for (int i = 0; !publish->once && i < publish->entry_count; i++) {
        const struct name *name = find(names, job->run, publish->entries[i].key);

        if (name && name->run == job->run) {
            answer_status(&asker, REPLY_DUPLICATE, "the name is already published");
            return;
        }
    }
    for (int i = 0; i < publish->entry_count; i++) {
        struct name *name = xmalloc(sizeof *name);

        *name = (struct name){
            .key = xstrdup(publish->entries[i].key),
            .value = xstrdup(publish->entries[i].value),
            .run = job->run,
            .job = xstrdup(job->name),
            .rank = message->from.rank,
            .once = publish->once,
        };
        TAILQ_INSERT_TAIL(&names->published, name, siblings);
    }
    answer_status(&asker, REPLY_OK, NULL);
    EACH (lookup, &names->lookups)
        if (are_all_published(names, lookup))
            complete_lookup(names, lookup);
}

void names_unpublish(struct names *names, const struct job *job, const struct message *message,
                     struct asker asker)
{
    const struct strv *keys = &message->keys.keys;
    bool found = keys->count == 0;

    EACH (name, &names->published) {
        bool is_own = name->rank == message->from.rank && strcmp(name->job, job->name) == 0;

        if (keys->count ? name->run == job->run && strv_has(keys, name->key) : is_own) {
            remove_name(names, name);
            found = true;
        }
    }
    answer_status(&asker, found ? REPLY_OK : REPLY_NOT_FOUND, NULL);
}

void names_expire(struct names *names, const struct run *run)
{
    EACH (lookup, &names->lookups)
        if (lookup->run == run && context_is_due(run->request.context, lookup->deadline))
            end_lookup(names, lookup, REPLY_TIMEOUT);
}

/* Open MPI's parents and children wait on names for each other. */
static bool has_children(const struct run *run)
{
    EACH (job, &run->jobs)
        if (job->spawned)
            return true;
    return false;
}

void names_explain_waits(const struct names *names, struct run *run)
{
    struct request *request = &run->request;

    if (request->context->settings.cluster || request->killed)
        return;
    EACH (lookup, &names->lookups) {
        const struct job *job = run_find_job(run, lookup->job);

        if (lookup->run == run && job &&
            context_is_due(request->context, lookup->since + SECONDS_TO_EXPLAIN) &&
            !has_children(run) && client_is_news(&request->client, "lookup"))
            client_say(&request->client,
                       "%s waits for a peer to connect, accept or publish a name; if that is in "
                       "another run, it cannot be seen: run both with --cluster (see --start)",
                       format_rank(job, lookup->rank).text);
    }
}

void names_close_port(struct names *names, struct job *children)
{
    if (children->spec.parent_port == NULL)
        return;
    struct closed_port *port = xmalloc(sizeof *port);

    *port = (struct closed_port){.run = children->run,
                                 .children = children->number,
                                 .prefix = xasprintf("%s:", children->spec.parent_port),
                                 .had_met = children->has_met_parent};
    free(children->spec.parent_port);
    children->spec.parent_port = NULL;
    TAILQ_INSERT_HEAD(&names->closed_ports, port, siblings);
    EACH (lookup, &names->lookups)
        if (find_closed_port(names, lookup) == port)
            fail_at_port(names, lookup, port);
}

void names_rank_gone(struct names *names, const struct job *job, int rank)
{
    EACH (lookup, &names->lookups)
        if (lookup->run == job->run && lookup->job == job->number && lookup->rank == rank)
            end_lookup(names, lookup, REPLY_NOT_FOUND);
}

void names_drop_keeper(struct names *names, const struct keeper_ref *keeper)
{
    EACH (lookup, &names->lookups)
        if (lookup->asker.keeper == keeper)
            end_lookup(names, lookup, REPLY_FAILED);
}

void names_drop_run(struct names *names, const struct run *run)
{
    EACH (name, &names->published)
        if (name->run == run)
            remove_name(names, name);
    EACH (port, &names->closed_ports) {
        if (port->run != run)
            continue;
        TAILQ_REMOVE(&names->closed_ports, port, siblings);
        free(port->prefix);
        free(port);
    }
}
