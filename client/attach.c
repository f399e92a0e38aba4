#include "client/attach.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/query.h"
#include "client/record.h"
#include "client/remains.h"
#include "util/status.h"

/* Polling, since inotify sees nothing of another machine's writes to a shared home. */
enum {
    POLL_MS = 50,
    LINGER_MS = 5000,
    COPY_SIZE = 64 << 10
};

/* Copies as much as the file has now, so that a busy stream does not starve the other. */
static int copy_new(int from, FILE *to)
{
    struct stat file;
    char bytes[COPY_SIZE];

    if (fstat(from, &file) < 0)
        return -1;
    while (lseek(from, 0, SEEK_CUR) < file.st_size) {
        ssize_t got = read(from, bytes, sizeof bytes);

        if (got <= 0 || fwrite(bytes, 1, (size_t)got, to) != (size_t)got)
            return got == 0 ? 0 : -1;
    }
    return fflush(to);
}

static bool may_have_ranks(const char *id)
{
    CLEANUP(message_release) struct message message = {0};

    return remains_load(id, &message, &(struct error){0}) == 0 && remains_may_run(&message.remains);
}

static int report_end(const struct record *record)
{
    if (record->state == RECORD_LOST) {
        complain("run %s was lost: its muster on %s was killed, or that machine went down",
                 record->start.id, record->start.host);
        if (may_have_ranks(record->start.id))
            complain("its hosts work on; --fetch %s brings home what they have done, and --cancel "
                     "ends them",
                     record->start.id);
        return STATUS_HOST_LOST;
    }
    if (record->end.problem)
        complain("the output in %s is not whole: %s", record->folder, record->end.problem);
    return record->end.status;
}

static int follow(struct record *record, int out, int err)
{
    for (;;) {
        if (copy_new(out, stdout) < 0 || copy_new(err, stderr) < 0) {
            if (errno == EPIPE)
                return STATUS_SIGNAL_BASE + SIGPIPE;
            complain("cannot pass on the output: %m");
            return STATUS_FAILED;
        }
        if (record->state != RECORD_RUNNING)
            return report_end(record);
        poll(NULL, 0, POLL_MS);
        record_refresh(record);
    }
}

int client_attach(const char *id)
{
    struct record record;
    struct error why;
    int out = -1, err = -1, status = STATUS_REFUSED;

    if (record_open(&record, id, &why) < 0) {
        if (errno == ENOENT)
            error_set(&why, "no detached run of yours has the id %s; muster --status lists them",
                      id);
    } else if ((out = record_open_output(&record, STDOUT_FILENO, &why)) >= 0) {
        err = record_open_output(&record, STDERR_FILENO, &why);
    }
    if (err >= 0)
        status = follow(&record, out, err);
    else
        complain("%s", why.text);
    close(out);
    close(err);
    record_close(&record);
    return status;
}

static void ask_to_cancel(int hnp, char *id)
{
    struct queries queries;

    queries_init(&queries, query_message((struct query){QUERY_CANCEL, .run = id}));
    queries_add(&queries, hnp, NULL);
    queries_await(&queries, false);
    queries_clear(&queries);
}

/* A detached run's process finishes its record shortly after the run ends; this waits for that. */
static void await_end(struct record *record)
{
    for (int waited = 0; record->state == RECORD_RUNNING && waited < LINGER_MS; waited += POLL_MS) {
        poll(NULL, 0, POLL_MS);
        record_refresh(record);
    }
}

int client_cancel(char *id)
{
    struct record record;
    struct error why, ignored;
    int hnp = query_find_run(&id, &why), status = 0;
    bool is_absent = hnp < 0 && errno == ENOENT;

    if (hnp >= 0)
        ask_to_cancel(hnp, id);
    bool has_record = record_open(&record, id, &ignored) == 0;

    if (has_record && (hnp >= 0 || is_absent))
        await_end(&record);
    if (is_absent && !(has_record && record.state == RECORD_RUNNING) && may_have_ranks(id)) {
        status = CANCEL_NEEDS_LOGIN;
    } else if (hnp < 0 && has_record && record.state != RECORD_RUNNING) {
        complain("run %s is over already", id);
    } else if (hnp < 0) {
        complain("%s%s%s", why.text, has_record ? "; it was started on " : "",
                 has_record ? record.start.host : "");
        status = STATUS_REFUSED;
    }
    record_close(&record);
    return status;
}
