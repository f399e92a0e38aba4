#include "transport/dial/greeting.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/protocol/message.h"
#include "util/alloc.h"

enum {
    MOST_NOISE = 4 << 20,
    LONGEST_LINE = 512, /* the rest of a longer one is dropped */
};

struct greeting {
    struct event *readable, *writable;
    const struct greeting_handler *handler;
    void *owner;
    struct bytes image, unsent;
    char line[LONGEST_LINE + 1];
    size_t line_size, total;
    struct heard heard;
};

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct greeting *greeting = argument;
    struct bytes *unsent = &greeting->unsent;
    ssize_t sent = write(fd, unsent->start, unsent->size);

    (void)what;
    if (sent > 0) {
        *unsent = (struct bytes){unsent->start + sent, unsent->size - (size_t)sent};
        greeting->handler->progress(greeting->owner);
    }
    if (unsent->size == 0 || (sent < 0 && errno != EAGAIN)) /* the reader reports a failure */
        event_del(greeting->writable);
}

static void follow_cue(struct greeting *greeting, enum cue cue, const char *detail)
{
    greeting->heard.cue = cue;
    tail_clear(&greeting->heard.detail);
    tail_add(&greeting->heard.detail, detail, strlen(detail));
    if (cue == CUE_SPEAK || cue == CUE_SEND) {
        greeting->unsent = cue == CUE_SEND ? greeting->image : (struct bytes){"\n", 1};
        event_add(greeting->writable, NULL);
    }
    greeting->handler->progress(greeting->owner);
}

/* Returns whether the line is the marker. */
static bool take_line(struct greeting *greeting)
{
    static const char marker[] = DAEMON_MARKER;
    char *line = greeting->line;
    size_t size = greeting->line_size;
    const char *detail;

    greeting->line_size = 0;
    line[size] = '\0';
    if (size == strlen(marker) - 2 && memcmp(line, marker + 1, size) == 0)
        return true;
    enum cue cue = cue_read(line, &detail);

    if (cue != CUE_NONE) {
        follow_cue(greeting, cue, detail);
    } else if (size > 0) {
        line[size] = '\n';
        tail_add(&greeting->heard.noise, line, size + 1);
    }
    return false;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct greeting *greeting = argument;
    char bytes[4096];
    ssize_t got = read(fd, bytes, sizeof bytes);

    (void)what;
    if (got < 0 && errno == EAGAIN)
        return;
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] != '\n' && greeting->line_size < LONGEST_LINE) {
            greeting->line[greeting->line_size++] = bytes[i];
        } else if (bytes[i] == '\n' && take_line(greeting)) {
            greeting->handler->greeted(greeting->owner,
                                       (struct bytes){bytes + i + 1, (size_t)(got - i - 1)});
            return;
        }
    }
    greeting->heard.flooded = got > 0 && (greeting->total += (size_t)got) > MOST_NOISE;
    if (got > 0 && !greeting->heard.flooded)
        return;
    tail_add(&greeting->heard.noise, greeting->line, greeting->line_size);
    event_del(greeting->readable);
    event_del(greeting->writable);
    greeting->handler->ended(greeting->owner);
}

struct greeting *greeting_start(struct event_base *base, int stream, struct bytes image,
                                const struct greeting_handler *handler, void *owner)
{
    struct greeting *greeting = xmalloc(sizeof *greeting);

    *greeting = (struct greeting){
        .readable = must_have(event_new(base, stream, EV_READ | EV_PERSIST, on_readable, greeting)),
        .writable =
            must_have(event_new(base, stream, EV_WRITE | EV_PERSIST, on_writable, greeting)),
        .handler = handler,
        .owner = owner,
        .image = image,
    };
    event_add(greeting->readable, NULL);
    return greeting;
}

const struct heard *greeting_heard(const struct greeting *greeting)
{
    return &greeting->heard;
}

void greeting_free(struct greeting *greeting)
{
    if (greeting == NULL)
        return;
    event_free(greeting->readable);
    event_free(greeting->writable);
    tail_clear(&greeting->heard.detail);
    tail_clear(&greeting->heard.noise);
    free(greeting);
}
