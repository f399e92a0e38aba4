#include "keeper/pmix/encoding.h"

#include <arpa/inet.h>
#include <pmix_common.h>
#include <string.h>

#include "util/alloc.h"

/* In network order. The length is followed by padding where a size_t is longer. */
enum {
    TAG_OFFSET = 4,
    LENGTH_OFFSET = 8,
    HEADER_BYTES = LENGTH_OFFSET + sizeof(size_t),
    LONGEST_COMMAND = 5,
    KIND_CLIENT = 0
};

/* Each item of a body follows a count. PMIx 3 writes numbers at their full width. Later ones are
 * compact: seven bits to a byte, lowest first, with a signed number doubled. */
struct pmix_reader {
    struct bytes rest;
    bool is_compact, failed;
};

static struct pmix_reader reader_of(struct bytes message)
{
    struct bytes body = {message.start + HEADER_BYTES, message.size - HEADER_BYTES};

    return (struct pmix_reader){body, .is_compact = body.size > 0 && body.start[0] != 0};
}

static const char *read_bytes(struct pmix_reader *in, size_t size)
{
    const char *start = in->rest.start;

    in->failed |= size > in->rest.size;
    if (in->failed)
        return NULL;
    in->rest = (struct bytes){start + size, in->rest.size - size};
    return start;
}

static uint8_t read_byte(struct pmix_reader *in)
{
    const char *byte = read_bytes(in, 1);

    return byte ? (uint8_t)*byte : 0;
}

static uint64_t read_number(struct pmix_reader *in, int width)
{
    uint64_t number = 0;

    for (int i = 0; i < (in->is_compact ? 5 : width); i++) {
        uint64_t byte = read_byte(in);

        number = in->is_compact ? number | (byte & 0x7f) << 7 * i : number << 8 | byte;
        if (in->is_compact && byte < 0x80)
            break;
    }
    return number;
}

static uint64_t read_count(struct pmix_reader *in)
{
    return read_number(in, 4) >> in->is_compact;
}

static int read_command(struct pmix_reader *in)
{
    uint64_t count = read_count(in);
    uint8_t command = read_byte(in);

    return count == 1 && !in->failed ? command : COMMAND_UNKNOWN;
}

/* At full width, a size_t follows the code of its type. */
static void skip_to_size(struct pmix_reader *in)
{
    in->failed |= read_count(in) != 1;
    if (!in->is_compact)
        read_bytes(in, sizeof(pmix_data_type_t));
}

static uint64_t read_size(struct pmix_reader *in)
{
    skip_to_size(in);
    return read_number(in, sizeof(size_t));
}

static struct member read_member(struct pmix_reader *in)
{
    size_t size = read_count(in);
    const char *job = read_bytes(in, size);
    uint64_t rank = read_number(in, 4);

    in->failed |= job == NULL || size == 0 || strnlen(job, size) != size - 1 ||
                  (rank > INT32_MAX && rank != PMIX_RANK_WILDCARD);
    return (struct member){job, rank == PMIX_RANK_WILDCARD ? EVERY_RANK : (int)rank};
}

static const char *read_text(struct pmix_reader *in)
{
    return read_bytes(in, strnlen(in->rest.start, in->rest.size) + 1);
}

bool encoding_read_greeting(struct bytes bytes, struct pmix_greeting *greeting)
{
    struct pmix_reader in = {.rest = bytes};

    read_bytes(&in, HEADER_BYTES);
    greeting->security = read_text(&in);
    greeting->credential.size = read_number(&in, 4);
    greeting->credential.start = read_bytes(&in, greeting->credential.size);
    uint8_t kind = read_byte(&in);
    greeting->client.job = read_text(&in);
    greeting->client.rank = (int)read_number(&in, 4);
    return kind == KIND_CLIENT && !in.failed;
}

static uint32_t header_field(const char *header, size_t offset)
{
    uint32_t field;

    memcpy(&field, header + offset, sizeof field);
    return ntohl(field);
}

bool encoding_peek_header(struct evbuffer *bytes, struct pmix_header *header)
{
    char start[HEADER_BYTES + LONGEST_COMMAND];
    ssize_t size = evbuffer_copyout(bytes, start, sizeof start);

    if (size < HEADER_BYTES)
        return false;
    struct pmix_reader in = reader_of((struct bytes){start, (size_t)size});
    header->size = HEADER_BYTES + (size_t)header_field(start, LENGTH_OFFSET);
    header->tag = header_field(start, TAG_OFFSET);
    header->command = read_command(&in);
    return size == sizeof start || (size_t)size >= header->size;
}

bool encoding_read_collective(struct bytes message, struct pmix_collective *collective)
{
    struct pmix_reader in = reader_of(message);

    *collective = (struct pmix_collective){.message = message};
    read_command(&in);
    uint64_t count = read_size(&in);
    in.failed |= read_count(&in) != count;
    for (uint64_t i = 0; i < count && !in.failed; i++)
        *APPEND(collective->members, collective->member_count) = read_member(&in);
    collective->directives = in.rest;
    return !in.failed;
}

bool encoding_has_directives(const struct pmix_collective *collective)
{
    struct pmix_reader in = reader_of(collective->message);

    in.rest = collective->directives;
    return read_size(&in) > 0;
}

static void write_number(struct evbuffer *out, bool is_compact, uint64_t number, int width)
{
    if (!is_compact) {
        while (width-- > 0)
            evbuffer_add(out, &(uint8_t){(uint8_t)(number >> 8 * width)}, 1);
        return;
    }
    for (; number >= 0x80; number >>= 7)
        evbuffer_add(out, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    evbuffer_add(out, &(uint8_t){(uint8_t)number}, 1);
}

static void write_member(struct evbuffer *out, bool is_compact, struct member member)
{
    size_t size = strlen(member.job) + 1;

    write_number(out, is_compact, size << is_compact, 4);
    evbuffer_add(out, member.job, size);
    write_number(out, is_compact,
                 member.rank == EVERY_RANK ? PMIX_RANK_WILDCARD : (pmix_rank_t)member.rank, 4);
}

void encoding_write_collective(const struct pmix_collective *collective, struct evbuffer *out)
{
    struct evbuffer *message = must_have(evbuffer_new());
    struct pmix_reader in = reader_of(collective->message);
    uint64_t count = (uint64_t)collective->member_count;

    read_command(&in);
    skip_to_size(&in);
    evbuffer_add(message, collective->message.start, collective->message.size - in.rest.size);
    write_number(message, in.is_compact, count, sizeof(size_t));
    write_number(message, in.is_compact, count << in.is_compact, 4);
    for (int i = 0; i < collective->member_count; i++)
        write_member(message, in.is_compact, collective->members[i]);
    evbuffer_add(message, collective->directives.start, collective->directives.size);

    uint32_t length = htonl((uint32_t)(evbuffer_get_length(message) - HEADER_BYTES));
    memcpy(evbuffer_pullup(message, HEADER_BYTES) + LENGTH_OFFSET, &length, sizeof length);
    evbuffer_add_buffer(out, message);
    evbuffer_free(message);
}
