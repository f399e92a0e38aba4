#include "hnp/core/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/core/post.h"

static struct name *find(const struct run *run, const char *key)
{
    struct name *name, *foreign = NULL;

    TAILQ_FOREACH (name, &run->head->names, siblings) {
        if (strcmp(name->key, key) != 0)
            continue;
        if (name->run == run)
            return name;
        if (foreign == NULL)
            foreign = name;
    }
    return foreign;
}

static void remove_name(struct name *name)
{
    TAILQ_REMOVE(&name->run->head->names, name, siblings);
    free(name->key);
    free(name->value);
    free(name->job);
    free(name);
}

static bool are_all_published(const struct run *run, const struct strv *keys)
{
    for (int i = 0; i < keys->count; i++)
        if (find(run, keys->items[i]) == NULL)
            return false;
    return true;
}

/* Answers with the names that exist. */
static void answer_lookup(struct asker *asker, const struct strv *keys)
{
    struct run *run = asker->post->run;
    struct reply_message reply = {0};

    for (int i = 0; i < keys->count; i++) {
        struct name *name = find(run, keys->items[i]);
        const struct job *job = name ? table_get(&run->head->jobs_by_name, name->job) : NULL;

        if (job)
            post_introduce(asker->post, job);
        if (name == NULL)
            continue;
        *APPEND(reply.entries, reply.entry_count) =
            (struct entry){name->key, name->value, name->job, name->rank};
        name->was_read = true;
    }
    reply.status = reply.entry_count ? REPLY_OK : REPLY_NOT_FOUND;
    answer(asker, reply, (struct bytes){0});
    free(reply.entries);
    EACH_SAFELY (name, &run->head->names)
        if (name->once && name->was_read)
            remove_name(name);
}

/* Answers with `status` unless the lookup has had its answer. */
static void end_lookup(struct head *head, struct lookup *lookup, enum reply_status status)
{
    TAILQ_REMOVE(&head->lookups, lookup, siblings);
    answer_status(&lookup->asker, status, NULL);
    strv_clear(&lookup->keys);
    free(lookup);
}

void names_lookup(struct job *job, int rank, const struct keys_message *request, struct asker asker)
{
    struct run *run = asker.post->run;

    if (!request->wait || are_all_published(run, &request->keys)) {
        answer_lookup(&asker, &request->keys);
        return;
    }
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = (struct lookup){
        .asker = asker,
        .job = job->number,
        .rank = rank,
        .since = run->head->now,
        .deadline = request->timeout ? run->head->now + request->timeout : INFINITY,
    };
    strv_add_all(&lookup->keys, &request->keys);
    TAILQ_INSERT_TAIL(&run->head->lookups, lookup, siblings);
}

/* Names for one reading may queue up, as they do when two clients connect to one port. */
static bool has_duplicate(const struct run *run, const struct publish_message *request)
{
    for (int i = 0; !request->once && i < request->entry_count; i++) {
        const struct name *name = find(run, request->entries[i].key);

        if (name && name->run == run)
            return true;
    }
    return false;
}

void names_publish(struct job *job, int rank, const struct publish_message *request,
                   struct asker asker)
{
    struct head *head = job->run->head;

    if (has_duplicate(job->run, request)) {
        answer_status(&asker, REPLY_DUPLICATE, "the name is already published");
        return;
    }
    for (int i = 0; i < request->entry_count; i++) {
        struct name *name = xmalloc(sizeof *name);

        *name = (struct name){
            .key = xstrdup(request->entries[i].key),
            .value = xstrdup(request->entries[i].value),
            .run = job->run,
            .job = xstrdup(job->name),
            .rank = rank,
            .once = request->once,
        };
        TAILQ_INSERT_TAIL(&head->names, name, siblings);
    }
    answer_status(&asker, REPLY_OK, NULL);
    EACH_SAFELY (lookup, &head->lookups) {
        if (are_all_published(lookup->asker.post->run, &lookup->keys)) {
            answer_lookup(&lookup->asker, &lookup->keys);
            end_lookup(head, lookup, REPLY_OK);
        }
    }
}

void names_unpublish(struct job *job, int rank, const struct keys_message *request,
                     struct asker asker)
{
    bool found = request->keys.count == 0;

    EACH_SAFELY (name, &job->run->head->names) {
        bool is_own = name->rank == rank && strcmp(name->job, job->name) == 0;

        if (request->keys.count ? name->run == job->run && strv_has(&request->keys, name->key)
                                : is_own) {
            remove_name(name);
            found = true;
        }
    }
    answer_status(&asker, found ? REPLY_OK : REPLY_NOT_FOUND, NULL);
}

void names_drop_run(struct run *run)
{
    EACH_SAFELY (name, &run->head->names)
        if (name->run == run)
            remove_name(name);
}

void lookups_expire(struct run *run)
{
    EACH_SAFELY (lookup, &run->head->lookups)
        if (lookup->asker.post->run == run && head_is_due(run->head, lookup->deadline))
            end_lookup(run->head, lookup, REPLY_TIMEOUT);
}

void lookups_rank_gone(struct job *job, int rank)
{
    EACH_SAFELY (lookup, &job->run->head->lookups)
        if (lookup->asker.post->run == job->run && lookup->job == job->number &&
            lookup->rank == rank)
            end_lookup(job->run->head, lookup, REPLY_NOT_FOUND);
}

void lookups_drop_post(struct post *post)
{
    EACH_SAFELY (lookup, &post->run->head->lookups)
        if (lookup->asker.post == post)
            end_lookup(post->run->head, lookup, REPLY_FAILED);
}
