#include "daemon/host_facts.h"

#include <gnu/libc-version.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "transport/bootstrap/image.h"
#include "transport/bootstrap/script.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/machine.h"
#include "util/os/open_files.h"
#include "util/path.h"
#include "util/table.h"
#include "util/version.h"

enum {
    INLINE_TOPOLOGY_BYTES = 1024
};

/* Where muster runs through a loader of its own, ranks get a script beside that loader. */
static char *script_for_loader(const char *loader)
{
    CLEANUP_FREE char *folder = path_folder(loader), *libraries = shell_quote(folder),
                      *program = shell_quote(program_invocation_name);
    CLEANUP_FREE char *text = xasprintf("#!/bin/sh\nexport " COMMAND_VARIABLE
                                        "=%s\nexec %s/ld.so --library-path %s %s \"$@\"\n",
                                        program, libraries, libraries, program);
    char *path = path_from(folder, "command");

    if (access(path, X_OK) < 0)
        file_replace(path, text, strlen(text), S_IRWXU);
    return path;
}

/* The "/.." tells muster that it was started as $MUSTER_COMMAND, and not just by its path. Python's
 * pathlib would drop a "/.". */
static char *find_command(void)
{
    char own[PATH_MAX] = "/";

    (void)!readlink(OWN_PROGRAM, own, sizeof own - 1);
    if (getenv(HOST_GLIBC_VARIABLE))
        return script_for_loader(own);
    CLEANUP_FREE char *folder = path_folder(own);

    return xasprintf("%s/..%s/%s", folder, strrchr(folder, '/') ? strrchr(folder, '/') : "",
                     basename(own));
}

int host_facts_discover(struct local_host *host, struct error *err)
{
    struct rlimit processes;

    /* If muster brought its own glibc, only the script that started it knows the host's version. */
    snprintf(host->glibc, sizeof host->glibc, "%s",
             getenv(HOST_GLIBC_VARIABLE) ? getenv(HOST_GLIBC_VARIABLE) : gnu_get_libc_version());
    host->command = find_command();
    unsetenv(HOST_GLIBC_VARIABLE);
    host->descriptors = open_files_raise();
    getrlimit(RLIMIT_NPROC, &processes);
    setrlimit(RLIMIT_NPROC, &(struct rlimit){processes.rlim_max, processes.rlim_max});
    host->topology = topology_discover(err);
    return host->topology ? 0 : -1;
}

void host_facts_send_hello(const struct local_host *host, const struct taken_cpus *taken,
                           const struct host_network *network, const char *link_socket,
                           struct wire *wire)
{
    struct utsname system;

    uname(&system);
    CLEANUP_FREE char *topology = topology_encode(host->topology);
    size_t size = strlen(topology);
    CLEANUP_FREE char *hash = xasprintf("%016" PRIx64, hash_bytes(topology, size));
    CLEANUP_FREE char *common = machine_identify(network->stack, system.nodename),
                      *machine = xasprintf("%s%u", common, getuid());
    struct hello_message hello = {
        .release = muster_release,
        .pid = getpid(),
        .hostname = system.nodename,
        .architecture = system.machine,
        .machine = machine,
        .topology_hash = hash,
        .topology = size < INLINE_TOPOLOGY_BYTES ? topology : NULL,
        .account = getenv("USER"),
        .taken = {taken->cpus, taken->gpus},
        .has_cpu_lock = taken->has_lock,
        .network = *network,
        .glibc = host->glibc,
        .link_socket = link_socket,
    };

    wire_send_message(wire, 0, &(struct message){.type = MSG_HELLO, .hello = hello});
}
