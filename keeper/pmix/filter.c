#include "keeper/pmix/filter.h"

#include <pmix_common.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/pmix/encoding.h"
#include "util/alloc.h"

struct filter_stream {
    struct evbuffer *held;
    size_t unchanged; /* how many more bytes pass unread */
};

struct pmix_filter {
    struct neighbours *neighbours;
    struct filter_stream streams[2]; /* by source */
    bool is_welcomed;
    bool has_initialized, is_finalizing;
    uint32_t full_reply; /* the tag of the one reply in which local peers are not hidden */
};

struct pmix_filter *filter_create(struct neighbours *neighbours)
{
    struct pmix_filter *self = xcalloc(1, sizeof *self);

    self->neighbours = neighbours;
    for (int i = 0; i < COUNT_OF(self->streams); i++)
        self->streams[i].held = must_have(evbuffer_new());
    self->streams[SOURCE_LIBRARY].unchanged = ENCODING_WELCOME_BYTES;
    return self;
}

void filter_free(struct pmix_filter *self)
{
    for (int i = 0; i < COUNT_OF(self->streams); i++)
        evbuffer_free(self->streams[i].held);
    free(self);
}

/* MPI_Comm_disconnect lists a communicator's local and remote groups, sorted. In a merged one they
 * are the same, and libpmix would wait for each rank to call twice before it made an upcall. */
static bool drop_repeats(struct pmix_collective *fence)
{
    struct member *members = fence->members;
    int count = fence->member_count;

    fence->member_count = 0;
    for (int i = 0; i < count; i++)
        if (i == 0 || members[i].rank != members[i - 1].rank ||
            strcmp(members[i].job, members[i - 1].job) != 0)
            members[fence->member_count++] = members[i];
    return fence->member_count < count;
}

/* Open MPI fences over its whole job with directives in MPI_Init, and with none in MPI_Finalize. */
static void note_fence(struct pmix_filter *self, const struct pmix_collective *fence)
{
    if (fence->member_count != 1 || fence->members[0].rank != EVERY_RANK)
        return;
    self->is_finalizing = self->has_initialized && !encoding_has_directives(fence);
    self->has_initialized |= encoding_has_directives(fence);
}

static void amend_request(struct pmix_filter *self, const struct pmix_header *header,
                          struct bytes message, struct evbuffer *out)
{
    struct pmix_collective collective;
    bool is_read = encoding_read_collective(message, &collective);

    if (is_read && header->command == COMMAND_CONNECT &&
        neighbours_connect(self->neighbours, collective.members, collective.member_count))
        self->full_reply = header->tag;
    if (is_read && header->command == COMMAND_FENCE)
        note_fence(self, &collective);
    if (is_read && header->command == COMMAND_FENCE && drop_repeats(&collective))
        encoding_write_collective(&collective, out);
    else
        evbuffer_add(out, message.start, message.size);
    free(collective.members);
}

/* Alters the last letter of the key PMIX_LOCAL_PEERS, so that the rank never finds the list. */
static void hide_neighbours(char *reply, size_t size, struct evbuffer *out)
{
    static const char key[] = PMIX_LOCAL_PEERS;

    for (char *at = reply; (at = memmem(at, size - (size_t)(at - reply), key, sizeof key));)
        at[strlen(key) - 1] = '_';
    evbuffer_add(out, reply, size);
}

static bool needs_reading(const struct pmix_filter *self, enum filter_source source,
                          const struct pmix_header *header)
{
    bool are_grouped = neighbours_are_grouped(self->neighbours);

    if (source == SOURCE_LIBRARY)
        return are_grouped && header->tag != self->full_reply;
    return header->command == COMMAND_FENCE || (are_grouped && header->command == COMMAND_CONNECT);
}

/* Returns false if more must arrive first. */
static bool take_message(struct pmix_filter *self, enum filter_source source, struct evbuffer *out)
{
    struct filter_stream *stream = &self->streams[source];
    struct pmix_header header;

    if (!encoding_peek_header(stream->held, &header))
        return false;
    if (source == SOURCE_RANK && header.command == COMMAND_DESCRIBE_OWN_JOB)
        self->full_reply = header.tag;
    if (!needs_reading(self, source, &header)) {
        stream->unchanged = header.size;
        return true;
    }
    if (evbuffer_get_length(stream->held) < header.size)
        return false;
    char *message = must_have(evbuffer_pullup(stream->held, (ssize_t)header.size));
    if (source == SOURCE_RANK)
        amend_request(self, &header, (struct bytes){message, header.size}, out);
    else
        hide_neighbours(message, header.size, out);
    evbuffer_drain(stream->held, header.size);
    return true;
}

/* In a user namespace a rank has other ids than libpmix expects. The listener has asked the kernel
 * who it is, which is worth more than its own word. */
static void pass_greeting(struct bytes bytes, struct evbuffer *out)
{
    const id_t ids[] = {geteuid(), getegid()};
    struct pmix_greeting greeting;

    if (encoding_read_greeting(bytes, &greeting) && strcmp(greeting.security, "native") == 0 &&
        greeting.credential.size == sizeof ids) {
        size_t before = (size_t)(greeting.credential.start - bytes.start);

        evbuffer_add(out, bytes.start, before);
        evbuffer_add(out, ids, sizeof ids);
        bytes = (struct bytes){bytes.start + before + sizeof ids, bytes.size - before - sizeof ids};
    }
    evbuffer_add(out, bytes.start, bytes.size);
}

bool filter_is_welcomed(const struct pmix_filter *self)
{
    return self->is_welcomed;
}

bool filter_is_finalizing(const struct pmix_filter *self)
{
    return self->is_finalizing;
}

void filter_feed(struct pmix_filter *self, enum filter_source source, struct bytes bytes,
                 struct evbuffer *out)
{
    struct filter_stream *stream = &self->streams[source];

    self->is_welcomed |= source == SOURCE_LIBRARY;
    if (!self->is_welcomed) { /* a greeting has a form of its own, and the rank awaits the answer */
        pass_greeting(bytes, out);
        return;
    }
    if (self->neighbours == NULL) {
        evbuffer_add(out, bytes.start, bytes.size);
        return;
    }
    evbuffer_add(stream->held, bytes.start, bytes.size);
    do
        stream->unchanged -= (size_t)evbuffer_remove_buffer(stream->held, out, stream->unchanged);
    while (stream->unchanged == 0 && take_message(self, source, out));
}
