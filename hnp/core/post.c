#include "hnp/core/post.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/collective.h"
#include "hnp/core/fetch.h"
#include "hnp/core/names.h"
#include "hnp/core/output.h"
#include "hnp/core/plan.h"
#include "util/alloc.h"

struct seat *run_seat(struct run *run, const struct node *node)
{
    while (run->seat_count <= node->index)
        (void)APPEND(run->seats, run->seat_count);
    return &run->seats[node->index];
}

struct post *post_find(const struct run *run, const struct node *node)
{
    return node->index < run->seat_count ? run->seats[node->index].post : NULL;
}

struct post *post_next(const struct run *run, int *at)
{
    while (run->post_count && *at < run->seat_count)
        if (run->seats[(*at)++].post)
            return run->seats[*at - 1].post;
    return NULL;
}

void post_send_frame(struct post *post, const struct frame *frame)
{
    struct frame addressed = *frame;

    if (post->ending || post->node->link == NULL)
        return;
    addressed.run = post->run->id;
    post->run->sent_bytes += (long)(FRAME_HEADER_SIZE + frame->head.size + frame->data.size);
    post->run->head->io.send(post->node->link, &addressed);
}

void post_send(struct post *post, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, 0, &frame);

    post_send_frame(post, &frame);
    free(json);
}

void posts_send(struct run *run, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, 0, &frame);
    struct post *post;

    for (int at = 0; (post = post_next(run, &at));)
        post_send_frame(post, &frame);
    free(json);
}

static void send_encoded(struct post *post, const char *json)
{
    post_send_frame(post, &(struct frame){.kind = FRAME_MESSAGE, .head = {json, strlen(json)}});
}

static char *encode_greeting(const struct run *run)
{
    const struct options *options = run->options;
    struct message message = {
        .type = MSG_RUN,
        .run =
            {
                .name = run->name,
                .env = options->run.inherited,
                .offer = options->run.offer,
                .pmix_library = options->run.pmix_library,
                .prefix = options->run.prefix,
                .keep_detached = options->run.keep_detached,
                .window = run->window,
            },
    };

    return message_to_frame(&message, 0, &(struct frame){0});
}

struct post *post_open(struct run *run, struct node *node)
{
    struct post *post = post_find(run, node);

    if (post)
        return post;
    if (run->window != output_window(run->head->node_count)) {
        run->window = output_window(run->head->node_count);
        free(run->greeting);
        run->greeting = encode_greeting(run);
    }
    post = run_seat(run, node)->post = xcalloc(1, sizeof *post);
    post->run = run;
    post->node = node;
    post->window = run->window;
    run->post_count++;
    node->posts++;
    long before = run->sent_bytes;
    send_encoded(post, run->greeting);
    run->plan_bytes += run->sent_bytes - before;
    return post;
}

void post_introduce(struct post *post, const struct job *job)
{
    if (table_put(&post->told, job->name, post))
        return;
    char *foreign = job->run == post->run ? NULL : plan_describe(job, AUDIENCE_OTHER_RUN);
    send_encoded(post, foreign ? foreign : job->description);
    free(foreign);
}

void answer(struct asker *asker, struct reply_message reply, struct bytes data)
{
    if (asker->post)
        post_send(
            asker->post,
            &(struct message){.type = MSG_REPLY, .id = asker->id, .data = data, .reply = reply});
    asker->post = NULL;
}

void answer_status(struct asker *asker, enum reply_status status, const char *text)
{
    answer(asker, (struct reply_message){.status = status, .text = text}, (struct bytes){0});
}

void post_end(struct post *post)
{
    post_send(post, &(struct message){.type = MSG_END});
    post->ending = true;
}

void post_close(struct post *post)
{
    struct run *run = post->run;
    struct job *job;

    post->ending = true;
    collectives_drop_post(post);
    fetches_drop_post(post);
    lookups_drop_post(post);
    TAILQ_FOREACH (job, &run->jobs, siblings)
        if (job->parent.post == post)
            job->parent.post = NULL;
    run_seat(run, post->node)->post = NULL;
    run->post_count--;
    post->node->posts--;
    run->head->ledger_version++;
    table_clear(&post->told, NULL);
    message_release(&post->probe);
    free(post);
}
