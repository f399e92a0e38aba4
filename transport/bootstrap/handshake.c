#include "transport/bootstrap/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/protocol/message.h"
#include "util/alloc.h"
#include "util/os/events.h"

enum {
    MOST_NOISE = 4 << 20,
};

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct handshake *handshake = argument;
    struct bytes *unsent = &handshake->unsent;
    ssize_t sent = write(fd, unsent->start, unsent->size);

    (void)what;
    if (sent > 0) {
        *unsent = (struct bytes){unsent->start + sent, unsent->size - (size_t)sent};
        handshake->handler->progress(handshake->owner);
    }
    if (unsent->size == 0 || (sent < 0 && errno != EAGAIN)) /* the reader reports a failure */
        event_del(handshake->writable);
}

static struct bytes image_asked_for(const struct images *images, const char *index)
{
    int chosen;

    return parse_int(index, 0, images->count - 1, &chosen) ? images->items[chosen].content
                                                           : (struct bytes){0};
}

static struct bytes answer_to(struct handshake *handshake, enum script_status status,
                              const char *detail)
{
    switch (status) {
    case SCRIPT_TESTS_STDIN:
        return (struct bytes){"\n", 1};
    case SCRIPT_WANTS_IMAGE:
        return image_asked_for(handshake->images, detail);
    case SCRIPT_WANTS_LIBRARY:
        runtime_next(&handshake->library);
        return (struct bytes){handshake->library.line, strlen(handshake->library.line)};
    case SCRIPT_WANTS_CONTENT:
        return handshake->library.content;
    default:
        return (struct bytes){0};
    }
}

static void take_status(struct handshake *handshake, enum script_status status, const char *detail)
{
    handshake->status = status;
    tail_clear(&handshake->detail);
    tail_add(&handshake->detail, detail, strlen(detail));
    struct bytes answer = answer_to(handshake, status, detail);

    if (answer.size) {
        handshake->unsent = answer;
        event_add(handshake->writable, NULL);
    }
    handshake->handler->progress(handshake->owner);
}

/* Returns whether the line is the marker. */
static bool take_line(struct handshake *handshake)
{
    static const char marker[] = DAEMON_MARKER;
    char *line = handshake->line;
    size_t size = handshake->line_size;
    const char *detail;

    handshake->line_size = 0;
    line[size] = '\0';
    if (size == strlen(marker) - 2 && memcmp(line, marker + 1, size) == 0)
        return true;
    enum script_status status = script_read_status(line, &detail);

    if (status != SCRIPT_SILENT) {
        take_status(handshake, status, detail);
    } else if (size > 0) {
        line[size] = '\n';
        tail_add(&handshake->noise, line, size + 1);
    }
    return false;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct handshake *handshake = argument;
    char bytes[4096];
    ssize_t got = read(fd, bytes, sizeof bytes);

    (void)what;
    if (got < 0 && errno == EAGAIN)
        return;
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] != '\n' && handshake->line_size < sizeof handshake->line - 1) {
            handshake->line[handshake->line_size++] = bytes[i];
        } else if (bytes[i] == '\n' && take_line(handshake)) {
            handshake->handler->done(handshake->owner,
                                     (struct bytes){bytes + i + 1, (size_t)(got - i - 1)});
            return;
        }
    }
    handshake->flooded = got > 0 && (handshake->total += (size_t)got) > MOST_NOISE;
    if (got > 0 && !handshake->flooded)
        return;
    tail_add(&handshake->noise, handshake->line, handshake->line_size);
    event_del(handshake->readable);
    event_del(handshake->writable);
    handshake->handler->ended(handshake->owner);
}

struct handshake *handshake_start(struct event_base *base, int stream, const struct images *images,
                                  const struct handshake_handler *handler, void *owner)
{
    struct handshake *handshake = xmalloc(sizeof *handshake);

    *handshake = (struct handshake){
        .readable = watch_readable(base, stream, on_readable, handshake),
        .writable =
            must_have(event_new(base, stream, EV_WRITE | EV_PERSIST, on_writable, handshake)),
        .handler = handler,
        .owner = owner,
        .images = images,
    };
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (handshake == NULL)
        return;
    event_free(handshake->readable);
    event_free(handshake->writable);
    tail_clear(&handshake->detail);
    tail_clear(&handshake->noise);
    runtime_close(&handshake->library);
    free(handshake);
}
