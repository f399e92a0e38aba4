/* Simulated keepers under --sync. Each rank that exits or spawns writes a file, which is a link
 * named NODE.NUMBER, and the keeper sends those home in real generations, to a real directory. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_MIRROR_H
#define MUSTER_TESTS_UNIT_SIMULATION_MIRROR_H

#include <unistd.h>

#include "ship/archive/packer.h"
#include "ship/mirror/change.h"
#include "tests/unit/simulation/state.h"
#include "util/path.h"

struct file_name {
    char text[32];
};

static struct file_name file_name(const struct sim *sim, const struct node *node, int number)
{
    struct file_name name;

    snprintf(name.text, sizeof name.text, "%d.%d", (int)(node - sim->nodes), number);
    return name;
}

/* The last machine shares the head's directory. */
static bool has_copy(const struct sim *sim, const struct node *node)
{
    return (sim->features & SYNC) && machine_named(node->link->name) != MACHINES - 1;
}

static int count_at_home(const struct sim *sim, const struct node *node)
{
    int count = 0;

    for (int number = 1; number <= node->written; number++) {
        CLEANUP_FREE char *path = path_from(sim->world.cwd, file_name(sim, node, number).text);

        count += lstat(path, &(struct stat){0}) == 0;
    }
    return count;
}

static void send_changes(struct sim *sim, struct node *node)
{
    struct text list, stream;

    text_open(&list);
    for (int number = node->confirmed + 1; number <= node->sent; number++) {
        struct file_name name = file_name(sim, node, number);

        change_encode(list.file, &(struct change){{TYPE_LINK, .path = name.text, .target = "x"},
                                                  .base = {TYPE_NONE, .target = ""}});
    }
    text_close(&list);
    entry_encode(text_open(&stream), &(struct file_entry){TYPE_FILE, .size = (long long)list.size,
                                                          .path = CHANGE_LIST_NAME, .target = ""});
    fwrite(list.bytes, 1, list.size, stream.file);
    text_close(&stream);
    struct bytes packed = pack_bytes((struct bytes){stream.bytes, stream.size});

    link_say_packet(node->link, node->run,
                    (struct packet){PACKET_DATA, FRAME_FILES, node->stream, .data = packed});
    link_say_packet(node->link, node->run,
                    (struct packet){PACKET_END, FRAME_FILES, .stream = node->stream});
    node->awaits_credit = false;
    node->last_news = node->link->queued; /* the run must wait for these bytes */
    free((char *)packed.start);
    free(stream.bytes);
    free(list.bytes);
}

/* Begins a generation if there is need, or else says all that waits for one to be home. */
static void write_back(struct sim *sim, struct node *node)
{
    if (node->stream)
        return;
    if (node->confirmed < node->written && !node->was_refused) {
        node->sent = node->written;
        node->stream = 1U << 30 | (uint32_t)node->sent;
        node->awaits_credit = true;
        link_say_packet(node->link, node->run,
                        (struct packet){PACKET_OPEN, FRAME_FILES, .stream = node->stream});
        return;
    }
    for (int i = 0; i < node->flushes.count; i++)
        link_say(node->link, node->run,
                 &(struct message){MSG_FLUSH, node->flushes.items[i], .is_reply = true});
    node->flushes.count = 0;
    if (has_copy(sim, node) && !node->was_refused && node->plans == node->plans_drained)
        link_say(node->link, node->run,
                 &(struct message){.type = MSG_HOME, .drained.plans = node->plans});
    if (node->has_ended && !node->is_done) {
        link_say(node->link, node->run, &(struct message){.type = MSG_DONE});
        node->done_at = node->link->queued;
    }
    node->is_done = node->has_ended;
}

static void hear_generation_packet(struct sim *sim, struct node *node, const struct packet *packet)
{
    if (packet->type == PACKET_CREDIT && node->awaits_credit)
        send_changes(sim, node);
    if (packet->type != PACKET_CLOSE)
        return;
    node->stream = 0;
    node->was_refused = packet->value != GENERATION_APPLIED;
    if (!node->was_refused) {
        node->confirmed = node->sent;
        expect(sim, count_at_home(sim, node) == node->sent, "a confirmed generation is at home");
        sim->tally->generations++;
    }
    write_back(sim, node);
    node->last_news = node->link->queued;
}

/* A copy may follow another host's, or ask for files with or without bases. To save time, it wants
 * none. */
static void answer_for_copy(struct sim *sim, struct node *node, const struct message *request)
{
    struct message reply = message_reply(MSG_DIRECTORY, request->id);
    static const char bits[4096]; /* which the link borrows */

    node->is_deferred = request->directory.may_defer && pick(sim, 3) == 0;
    node->is_short = !node->is_deferred && pick(sim, 4) == 0;
    node->has_bases = node->is_short && !request->directory.is_resumed && pick(sim, 2) == 0;
    sim->tally->deferrals += node->is_deferred;
    expect(sim, 2 * bitmap_size(node->listed_count) <= sizeof bits, "a world has few files");
    reply.status = node->is_deferred ? REPLY_DUPLICATE : REPLY_OK;
    reply.data =
        (struct bytes){bits, (node->is_short + node->has_bases) * bitmap_size(node->listed_count)};
    link_say(node->link, node->run, &reply);
}

static void hear_directory(struct sim *sim, struct node *node, const struct message *request)
{
    const struct directory_message *asked = &request->directory;
    struct message reply = message_reply(MSG_DIRECTORY, request->id);
    struct bytes list = unpack_bytes(request->data);
    struct file_entry entry;

    expect(sim, asked->is_withdrawn || (asked->is_resumed == node->is_deferred && !node->is_short),
           "a host that has followed another is asked once more, and before any other list");
    node->is_deferred = node->is_short = false;
    node->listed_count = asked->is_resumed ? node->listed_count : 0;
    for (struct bytes rest = list; rest.size && entry_take(&rest, &entry); node->listed_count++)
        table_put(&node->listed, basename(entry.path), node);
    free((char *)list.start);
    reply.prepared.is_in_place = asked->path != NULL;
    if (asked->path == NULL)
        reply.data = (struct bytes){"\3", 1}; /* both preloaded files */
    if (!asked->is_withdrawn && has_copy(sim, node))
        answer_for_copy(sim, node, request);
    else if (!asked->is_withdrawn)
        link_say(node->link, node->run, &reply);
}

static bool was_listed(const struct sim *sim, const struct node *node, const struct node *writer,
                       int number)
{
    return number == 0 || table_get(&node->listed, file_name(sim, writer, number).text);
}

static bool is_connected(const struct node *node)
{
    return !node->link->closed && !node->was_refused && !node->has_ended;
}

static void check_copy(struct sim *sim, const struct node *node, const struct spawn *origin)
{
    if (!has_copy(sim, node))
        return;
    if (origin) {
        const struct node *parent = &sim->nodes[origin->parent_node];

        expect(sim, !is_connected(parent) || was_listed(sim, node, parent, origin->parent_wrote),
               "children get what their parent wrote before it spawned them");
        return;
    }
    expect(sim, !node->is_deferred && !node->is_short, "a first job starts when its copy is whole");
    for (struct node *old = sim->nodes; old < sim->nodes + sim->node_count; old++) {
        if (old->run != node->run || old->job == node->job)
            continue;
        expect(sim, was_listed(sim, node, old, is_connected(old) ? old->written : old->confirmed),
               "a restart starts from all that has come home");
        if (!is_connected(old) && !old->is_replaced)
            old->last_at_home = count_at_home(sim, old);
        old->is_replaced |= !is_connected(old);
    }
}

/* A spawn whose host is lost before it has reported the start fails, with all that it wrote. */
static void check_home(struct sim *sim)
{
    for (const struct node *node = sim->nodes; node < sim->nodes + sim->node_count; node++) {
        expect(sim, !node->is_replaced || count_at_home(sim, node) == node->last_at_home,
               "a generation from an attempt that has been replaced is never applied");
        expect(sim,
               client_of(sim, node->run)->status ||
                   (sim->features & (WITH_FT | RESTARTS | ELASTIC)) ||
                   node->link->delivered < node->last_start ||
                   count_at_home(sim, node) == node->written,
               "status 0 means that all is home");
    }
}

#endif
