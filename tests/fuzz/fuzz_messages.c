/* Each line of the input is a message that a keeper sends to an HNP with a job on two hosts. Its
 * first byte picks the host, and what follows a tab is its data. Whatever they say, the HNP must
 * survive, and be able to end the run with nothing left over. */
#include <stdint.h>

#include "hnp/report/status.h"
#include "tests/unit/world.h"
#include "transport/protocol/layout.h"

enum {
    MOST_LINKS = 16,
    MOST_RANKS = 64
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Honest requests for millions of ranks are slow, which is not what this looks for. */
static bool is_worth_sending(const struct frame *frame)
{
    struct message message;
    struct error err;
    bool is_small = true;

    if (message_from_frame(frame, &message, &err) < 0)
        return true;
    if (message.type == MSG_JOB && message.job.size <= MOST_RANKS)
        free(layout_expand(&message.job.layout, message.job.size, 4));
    for (int i = 0; message.type == MSG_SPAWN && i < message.spawn.program_count; i++)
        is_small &= message.spawn.programs[i].size <= MOST_RANKS;
    message_release(&message);
    return is_small;
}

static void send_line(struct world *world, const char *line, size_t size)
{
    struct link *link = world->links[(unsigned char)line[0] % world->link_count];
    const char *tab = memchr(line + 1, '\t', size - 1), *end = line + size;
    struct frame frame = {.kind = FRAME_MESSAGE,
                          .run = 1,
                          .head = {line + 1, (size_t)((tab ? tab : end) - line - 1)}};

    if (tab)
        frame.data = (struct bytes){tab + 1, (size_t)(end - tab - 1)};
    if (!link->closed && is_worth_sending(&frame))
        link->handler->frame(link->owner, &frame);
    world->now += 1;
    if (world->link_count <= MOST_LINKS)
        world_settle(world);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *at = (const char *)data, *end = at + size;
    struct world world;

    world_init(&world, NULL);
    struct client *client =
        world_submit(&world, size % 2 ? "-H a:4,b:4 -n 4 --map-by node --display-plan x"
                                      : "-H a:4,b:4 -n 4 --map-by node --keep-going x");
    world_settle(&world);
    while (at < end && world.link_count <= MOST_LINKS) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ? newline : end) - at);

        if (length > 1)
            send_line(&world, at, length);
        at += length + (newline != NULL);
    }
    status_print(client->said.file, &world.hnp->requests, &world.hnp->exchange, true);
    status_print_json(client->said.file, &world.hnp->requests, &world.hnp->exchange, NULL);
    world_collapse(&world);
    return 0;
}
