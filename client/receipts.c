#include "client/receipts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    SYNC_BYTES = 8 << 20 /* a loss of power must not cost more than the hosts' journals keep */
};

struct source_key {
    char text[48];
};

static struct source_key key_of(const struct packet *packet)
{
    struct source_key key;

    snprintf(key.text, sizeof key.text, "%d,%d,%d", packet->job, packet->rank, (int)packet->kind);
    return key;
}

void receipts_add(struct evbuffer *batch, const struct packet *packet)
{
    if (packet->value)
        evbuffer_add_printf(batch, "%s=%u ", key_of(packet).text, packet->value);
}

/* One write, so that a kill leaves all of the line or none. */
void receipts_write(struct evbuffer *batch, const struct record_files *files, const size_t *written)
{
    bool is_synced = false;

    for (int kind = FRAME_STDOUT; kind <= FRAME_STDERR; kind++) {
        long long size = written[kind] ? lseek(files->fds[kind], 0, SEEK_END) : 0;

        if (written[kind])
            evbuffer_add_printf(batch, "%d=%lld ", kind, size);
        if (size / SYNC_BYTES != (size - (long long)written[kind]) / SYNC_BYTES)
            is_synced |= fdatasync(files->fds[kind]) == 0;
    }
    if (evbuffer_get_length(batch) == 0)
        return;
    evbuffer_add(batch, "\n", 1);
    (void)!write(files->fds[RECEIPTS_FILE], evbuffer_pullup(batch, -1), evbuffer_get_length(batch));
    if (is_synced)
        fdatasync(files->fds[RECEIPTS_FILE]);
}

/* Takes nothing, and returns false, if the line tells of more output than the files have. */
static bool load_line(struct table *last, const char *line, const off_t *sizes)
{
    CLEANUP(strv_clear) struct strv words = {0};

    strv_split(&words, line, " \n");
    for (char **word = words.items; word < words.items + words.count; word++)
        if ((starts_with(*word, "1=") || starts_with(*word, "2=")) &&
            strtoll(*word + 2, NULL, 10) > sizes[**word - '0'])
            return false;
    for (int i = 0; i < words.count; i++) {
        char *equals = strchr(words.items[i], '=');

        if (equals == NULL)
            continue;
        *equals = '\0';
        free(table_put(last, words.items[i],
                       xmemdup(&(long long){strtoll(equals + 1, NULL, 10)}, sizeof(long long))));
    }
    return true;
}

/* A dying muster writes its last message past the writer of the output. */
static int trim(int fd, const long long *covered)
{
    off_t size = covered ? *covered : 0;
    char rest[16] = "";

    return pread(fd, rest, sizeof rest - 1, size) <= 0 || starts_with(rest, "muster: ")
               ? 0
               : ftruncate(fd, size);
}

int receipts_load(struct table *last, const struct record_files *files)
{
    FILE *in = fdopen(fcntl(files->fds[RECEIPTS_FILE], F_DUPFD_CLOEXEC, 0), "r");
    off_t sizes[] = {0, lseek(files->fds[FRAME_STDOUT], 0, SEEK_END),
                     lseek(files->fds[FRAME_STDERR], 0, SEEK_END)};
    CLEANUP_FREE char *line = NULL;
    size_t room = 0;
    off_t whole = 0;

    if (in == NULL)
        return -1;
    for (ssize_t size; (size = getline(&line, &room, in)) > 0 && line[size - 1] == '\n' &&
                       load_line(last, line, sizes);)
        whole += size;
    fclose(in);
    if (trim(files->fds[FRAME_STDOUT], table_get(last, "1")) < 0 ||
        trim(files->fds[FRAME_STDERR], table_get(last, "2")) < 0)
        return -1;
    return ftruncate(files->fds[RECEIPTS_FILE], whole);
}

/* Serial numbers wrap round. */
bool receipts_have(const struct table *last, const struct packet *packet)
{
    const long long *serial = packet->value ? table_get(last, key_of(packet).text) : NULL;

    return serial && (int32_t)(packet->value - (uint32_t)*serial) <= 0;
}
