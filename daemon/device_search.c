#include "daemon/device_search.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/protocol/message.h"
#include "util/alloc.h"
#include "util/os/events.h"

static const double SECONDS_FOR_LISTING = 10;

struct device_search {
    struct wire *channel;
    struct message reply;
    pid_t pid;
    struct event *output, *timer; /* NULL unless nvidia-smi is at work */
    char listing[64 << 10];
    size_t size;
};

/* Returns its pid, or 0. WSL2 has it in a folder that an ssh login's PATH lacks. */
static pid_t start_nvidia_smi(int output)
{
    static const char *const programs[] = {"nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi"};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    for (int i = 0; pid == 0 && i < COUNT_OF(programs); i++)
        if (posix_spawnp(&pid, programs[i], &files, &attributes,
                         (char *[]){"nvidia-smi", "-L", NULL}, environ))
            pid = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return pid;
}

static void stop_reading(struct device_search *search)
{
    watch_close(search->output);
    if (search->timer)
        event_free(search->timer);
    search->output = search->timer = NULL;
}

static void answer(struct device_search *search)
{
    CLEANUP(strv_clear) struct strv env = {0};

    stop_reading(search);
    devices_add_listing(&search->reply.devices, search->listing);
    strv_add_vector(&env, environ);
    devices_narrow(&search->reply.devices, &env);
    wire_send_message(search->channel, 0, &search->reply);
}

static void on_output(int fd, short what, void *owner)
{
    struct device_search *search = owner;
    ssize_t size =
        read(fd, search->listing + search->size, sizeof search->listing - 1 - search->size);

    (void)what;
    if (size > 0)
        search->size += (size_t)size;
    else
        answer(search);
}

static void on_timeout(int fd, short what, void *owner)
{
    struct device_search *search = owner;

    (void)fd, (void)what;
    kill(-search->pid, SIGKILL);
    answer(search);
}

static void ask_nvidia_smi(struct device_search *search, struct event_base *base)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    search->pid = start_nvidia_smi(ends[1]);
    close(ends[1]);
    search->output = watch_readable(base, ends[0], on_output, search);
    search->timer = timer_new(base, on_timeout, search);
    timer_start(search->timer, SECONDS_FOR_LISTING);
}

struct device_search *device_search_start(struct event_base *base, const struct topology *topology,
                                          int id, struct wire *channel)
{
    struct device_search *search = xcalloc(1, sizeof *search);
    struct devices *devices = &search->reply.devices;

    search->channel = channel;
    search->reply = message_reply(MSG_DEVICES, id);
    if (topology->described_devices)
        devices_copy(devices, topology->described_devices);
    else
        devices_discover(devices, "");
    if (!topology->described_devices && devices_want_listing(devices, ""))
        ask_nvidia_smi(search, base);
    if (search->pid == 0)
        answer(search);
    return search;
}

void device_search_free(struct device_search *search)
{
    if (search == NULL)
        return;
    if (search->output)
        kill(-search->pid, SIGKILL);
    stop_reading(search);
    devices_clear(&search->reply.devices);
    free(search);
}
