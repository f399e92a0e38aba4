#include "client/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "client/remains.h"
#include "util/alloc.h"

/* How the hosts are reached may have changed since, so the command line has the last word. */
static void adopt_links(struct link_settings *links, const struct remains_message *remains)
{
    if (links->launcher == LAUNCHER_AUTO && links->agent.count == 0 &&
        remains->launcher <= LAUNCHER_LOCAL) {
        links->launcher = (enum launcher)remains->launcher;
        links->agent = remains->agent;
    }
    if (links->agent_args.count == 0)
        links->agent_args = remains->agent_args;
    if (links->daemon_path == NULL)
        links->daemon_path = (char *)remains->daemon_path;
    links->reconnect = 0;
}

static struct options make_options(const struct options *asked,
                                   const struct remains_message *remains)
{
    struct options options = {.links = asked->links, .link_timeout = asked->link_timeout};

    options.links.link_timeout = asked->link_timeout;
    adopt_links(&options.links, remains);
    options.run = (struct run_spec){
        .resumed = remains,
        .cancels = asked->mode == MODE_CANCEL,
        .cwd = (char *)remains->cwd,
        .collect = (char *)remains->collect,
        .stdin_rank = STDIN_NONE,
        .offer = OFFER_NONE,
        .grace = asked->run.grace,
        .can_ask = asked->run.can_ask,
        .output = {(char *)remains->tag_pattern, (char *)remains->stdout_pattern,
                   (char *)remains->stderr_pattern, .copy = remains->copy, .appends = true,
                   .merge_stderr = remains->merge_stderr},
    };
    return options;
}

static int open_output(struct background *background, struct error *err)
{
    const struct record *record = &background->record;

    if (record_open_files(record, &background->files, err) < 0)
        return -1;
    if (receipts_load(&background->received, &background->files) < 0)
        return fail(err, "cannot take up the output in %s: %m", record->folder);
    return 0;
}

int recovery_begin(struct recovery *self, const struct options *asked, struct error *err)
{
    const char *id = asked->run.target;
    struct record *record = &self->background.record;

    *self = (struct recovery){.background = {&self->options, .parent = -1, .files = {{-1, -1, -1}},
                                             .is_resumed = true, .ranks_status = -1}};
    self->is_detached = record_open(record, id, err) == 0;
    self->lock = open(record->folder, O_RDONLY | O_CLOEXEC);
    if (self->is_detached && record->state == RECORD_RUNNING)
        return fail(err, "run %s is still under way, and brings all home by itself; see --attach",
                    id);
    if (self->lock >= 0 && flock(self->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(err, "another muster is fetching or cancelling run %s", id);
    if (remains_load(id, &self->remains, err) < 0)
        return errno == ENOENT
                   ? fail(err, "run %s has nothing to fetch; muster --status lists those that have",
                          id)
                   : -1;
    self->options = make_options(asked, &self->remains.remains);
    const struct run_spec *run = &self->options.run;
    bool writes_there = run_results(run) != RESULTS_DISCARDED || run->output.stdout_pattern ||
                        run->output.stderr_pattern;

    if (chdir(run->cwd) < 0 && writes_there && !run->cancels)
        return fail(err, "cannot enter %s, where the run's files belong: %m; put it back",
                    run->cwd);
    return self->is_detached ? open_output(&self->background, err) : 0;
}

int recovery_end(struct recovery *self, int status)
{
    struct record *record = &self->background.record;
    int ranks_status = self->background.ranks_status;

    if (!self->is_detached || ranks_status < 0)
        return status;
    if (record->state == RECORD_LOST)
        record_settle(record, ranks_status);
    if (!self->options.run.cancels && status == 0)
        complain("run %s has ended with status %d; for its output: muster --attach %s",
                 record->start.id, record->state == RECORD_LOST ? ranks_status : record->end.status,
                 record->start.id);
    return status;
}

void recovery_clear(struct recovery *self)
{
    for (int i = 0; i < COUNT_OF(self->background.files.fds); i++)
        if (self->background.files.fds[i] >= 0)
            close(self->background.files.fds[i]);
    if (self->lock >= 0)
        close(self->lock);
    table_clear(&self->background.received, free);
    record_close(&self->background.record);
    message_release(&self->remains);
}
