#include "client/output.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/pattern.h"
#include "transport/protocol/shared_bytes.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/status.h"
#include "util/table.h"

#define ERASE_LINE "\r\033[K"

/* A file, pipe or terminal. When stdout and stderr are the same one, they share a sink, so that
 * their lines keep their order and do not mix. */
struct output_sink {
    struct spool *spool;
    bool mid_line, shows_progress;
    bool shows_bar;            /* the unfinished line is text that a rank redraws */
    struct output_source last; /* who left the line unfinished */
};

struct client_output {
    const struct output_options *options;
    output_failure_handler *failed;
    void *owner;
    struct output_sink sinks[2];
    int sink_count;
    int rank_fds[STDERR_FILENO + 1]; /* where the ranks' output goes, by its stream */
    bool broken[STDERR_FILENO + 1];
    bool files_failed;
    struct table files; /* the spool of each path written so far */
};

static struct output_sink *sink_of(struct client_output *output, int fd)
{
    return &output->sinks[fd == STDOUT_FILENO ? 0 : output->sink_count - 1];
}

static bool is_same_source(struct output_source a, struct output_source b)
{
    return a.stream == b.stream && a.job == b.job && a.rank == b.rank;
}

/* A tagged line has one source, so an unfinished line from another source is ended first. */
static void add_tagged(struct evbuffer *buffer, const struct output_sink *sink, const char *pattern,
                       struct output_source source, struct bytes data)
{
    bool continues = sink->mid_line && is_same_source(sink->last, source);
    CLEANUP_FREE char *tag = pattern_expand(source.job == 0 ? "" : pattern, source);
    size_t tag_size = strlen(tag);
    const char *end = data.start + data.size;

    if (sink->mid_line && !continues)
        buffer_add(buffer, "\n", 1);
    for (const char *line = data.start, *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));

        next = newline ? newline + 1 : end;
        if (line > data.start || !continues)
            buffer_add(buffer, tag, tag_size);
        buffer_add(buffer, line, (size_t)(next - line));
    }
}

static bool is_text(struct bytes data)
{
    for (const char *at = data.start; at < data.start + data.size; at++)
        if (*at == '\0' || ((unsigned char)*at < ' ' && !strchr("\b\t\n\r\033", *at)))
            return false;
    return true;
}

/* Whether the data is whole lines from another source, which should start below a rank's progress
 * bar. A progress bar from another source may overwrite it. */
static bool interrupts_bar(const struct output_sink *sink, struct output_source source,
                           struct bytes data)
{
    return sink->shows_bar && !is_same_source(sink->last, source) && data.start[0] != '\r' &&
           data.start[0] != '\n' && data.start[data.size - 1] == '\n' && is_text(data);
}

/* muster's verdict must not hide at the end of a line that a dying rank left unfinished. */
static bool interrupts_rank(const struct output_sink *sink, struct output_source source)
{
    return sink->mid_line && sink->last.job != 0 && source.job == 0 &&
           source.stream == FRAME_STDERR;
}

static void show(struct client_output *output, struct output_source source, struct bytes data,
                 struct shared_bytes *owner)
{
    int fd = (int)source.stream;
    struct output_sink *sink = sink_of(output, fd);

    if (output->broken[fd])
        return;
    if (sink->shows_progress)
        output_progress(output, "");
    struct evbuffer *buffer = spool_to_fd(sink->spool, source.job ? output->rank_fds[fd] : fd);
    if (!output->options->tag_pattern &&
        (interrupts_bar(sink, source, data) || interrupts_rank(sink, source)))
        buffer_add(buffer, "\n", 1);
    if (output->options->tag_pattern)
        add_tagged(buffer, sink, output->options->tag_pattern, source, data);
    else
        shared_bytes_append(buffer, data, owner);
    sink->mid_line = data.start[data.size - 1] != '\n';
    sink->shows_bar = sink->mid_line && memchr(data.start, '\r', data.size) && is_text(data);
    sink->last = source;
}

/* Returns the spool that writes the file. A path keeps its first spool, as stdout and stderr may
 * have the same pattern. Empty data still creates the file, to truncate an earlier run's. */
static struct spool *write_file(struct client_output *output, const char *pattern,
                                struct output_source source, struct bytes data)
{
    CLEANUP_FREE char *path = pattern_expand(pattern, source);
    struct spool *spool = table_get(&output->files, path);
    enum spool_file_mode mode = spool || output->options->appends ? SPOOL_APPEND : SPOOL_CREATE;

    if (spool == NULL) {
        spool = sink_of(output, (int)source.stream)->spool;
        table_put(&output->files, path, spool);
    }
    if (!output->files_failed && (data.size > 0 || mode == SPOOL_CREATE))
        buffer_add(spool_to_file(spool, path, mode), data.start, data.size);
    return spool;
}

void output_write(struct client_output *output, const struct packet *packet)
{
    const struct output_options *options = output->options;
    struct output_source source = {packet->kind, packet->job, packet->rank};

    if (source.job != 0 && options->merge_stderr && packet->data.size > 0)
        source.stream = FRAME_STDOUT;
    const char *pattern = source.job == 0                 ? NULL
                          : source.stream == FRAME_STDOUT ? options->stdout_pattern
                                                          : options->stderr_pattern;
    struct spool *spool = pattern ? write_file(output, pattern, source, packet->data)
                                  : sink_of(output, (int)source.stream)->spool;
    if (packet->data.size == 0)
        return;
    if (pattern == NULL || options->copy)
        show(output, source, packet->data, packet->shared);
    spool_add_receipt(spool, packet);
    spool_add_credit(spool, packet->kind, (int)packet->data.size);
}

void output_save(struct client_output *output, const char *path, enum spool_file_mode mode,
                 struct bytes data)
{
    struct spool *spool = sink_of(output, STDOUT_FILENO)->spool;

    buffer_add(spool_to_file(spool, path, mode), data.start, data.size);
}

/* The columns that a progress line may take; 0 if stderr is no terminal, or muster is in the
 * background. */
static int progress_width(void)
{
    struct winsize size;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || (foreground > 0 && foreground != getpgrp()))
        return 0;
    return (size.ws_col ? size.ws_col : 80) - 1;
}

void output_progress(struct client_output *output, const char *text)
{
    struct output_sink *sink = sink_of(output, STDERR_FILENO);
    int width = *text ? progress_width() : 0;

    if (width > 0 && !sink->mid_line && spool_is_idle(sink->spool)) {
        evbuffer_add_printf(spool_to_fd(sink->spool, STDERR_FILENO), ERASE_LINE "%.*s", width,
                            text);
        sink->shows_progress = true;
    } else if (width == 0 && sink->shows_progress) {
        evbuffer_add_printf(spool_to_fd(sink->spool, STDERR_FILENO), ERASE_LINE);
        sink->shows_progress = false;
    }
}

void output_complain(struct client_output *output, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    CLEANUP_FREE char *message = xvasprintf(format, arguments);
    va_end(arguments);
    CLEANUP_FREE char *line = xasprintf("muster: %s\n", message);

    show(output, (struct output_source){.stream = FRAME_STDERR}, (struct bytes){line, strlen(line)},
         NULL);
}

static void on_failed(void *owner, int fd, const char *path, int error)
{
    struct client_output *output = owner;

    if (fd > STDERR_FILENO)
        fd = fd == output->rank_fds[STDOUT_FILENO] ? STDOUT_FILENO : STDERR_FILENO;
    bool *known = path ? &output->files_failed : &output->broken[fd];
    bool reader_left = path == NULL && error == EPIPE;
    struct error why;

    if (*known)
        return;
    *known = true;
    if (path == NULL)
        path = fd == STDOUT_FILENO ? "stdout" : "stderr";
    error_set(&why, "cannot write to %s: %s", path, strerror(error));
    if (!reader_left)
        output_complain(output, "%s", why.text);
    output->failed(output->owner, reader_left ? STATUS_SIGNAL_BASE + SIGPIPE : STATUS_FAILED,
                   why.text);
}

static bool is_same_file(int one, int other)
{
    struct stat a, b;

    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

struct client_output *output_new(struct event_base *base, const struct output_options *options,
                                 struct stream *stdio, output_failure_handler *failed, void *owner)
{
    struct client_output *output = xmalloc(sizeof *output);

    *output = (struct client_output){.options = options,
                                     .failed = failed,
                                     .owner = owner,
                                     .rank_fds = {-1, STDOUT_FILENO, STDERR_FILENO}};
    output->sink_count = is_same_file(STDOUT_FILENO, STDERR_FILENO) ? 1 : 2;
    for (int i = 0; i < output->sink_count; i++)
        output->sinks[i].spool = spool_new(base, stdio, on_failed, output);
    return output;
}

void output_use_record(struct client_output *output, struct record_files files)
{
    memcpy(output->rank_fds, files.fds, sizeof output->rank_fds);
    for (int i = 0; i < output->sink_count; i++)
        spool_keep_receipts(output->sinks[i].spool, files);
}

bool output_is_idle(const struct client_output *output)
{
    return spool_is_idle(output->sinks[0].spool) &&
           spool_is_idle(output->sinks[output->sink_count - 1].spool);
}

bool output_lost_stderr(const struct client_output *output)
{
    return output->broken[STDERR_FILENO];
}

bool output_abandon_stalled(struct client_output *output, double seconds)
{
    bool any = false;

    for (int i = 0; i < output->sink_count; i++)
        any |= spool_abandon_if_stalled(output->sinks[i].spool, seconds);
    return any;
}

void output_free(struct client_output *output)
{
    for (int i = 0; i < output->sink_count; i++)
        spool_free(output->sinks[i].spool);
    table_clear(&output->files, NULL);
    free(output);
}
