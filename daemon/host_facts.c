#include "daemon/host_facts.h"

#include <gnu/libc-version.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "transport/bootstrap/script.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/open_files.h"
#include "util/table.h"
#include "util/version.h"

enum {
    INLINE_TOPOLOGY_BYTES = 1024
};

int host_facts_discover(struct local_host *host, struct error *err)
{
    struct rlimit processes;

    /* If muster brought its own glibc, only the script that started it knows the host's version. */
    snprintf(host->glibc, sizeof host->glibc, "%s",
             getenv(HOST_GLIBC_VARIABLE) ? getenv(HOST_GLIBC_VARIABLE) : gnu_get_libc_version());
    unsetenv(HOST_GLIBC_VARIABLE);
    host->descriptors = open_files_raise();
    getrlimit(RLIMIT_NPROC, &processes);
    setrlimit(RLIMIT_NPROC, &(struct rlimit){processes.rlim_max, processes.rlim_max});
    host->topology = topology_discover(err);
    return host->topology ? 0 : -1;
}

static uintmax_t namespace_number(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

char *host_facts_identify_stack(void)
{
    return xasprintf("%s %ju", file_read_kernel("/proc/sys/kernel/random/boot_id").text,
                     namespace_number("/proc/self/ns/net"));
}

/* Containers share the kernel's boot id, and at times the host name, but not their namespaces. */
static char *identify_machine(const char *stack, const char *hostname)
{
    return xasprintf("%s %s %ju %u", stack, hostname, namespace_number("/proc/self/ns/pid"),
                     getuid());
}

void host_facts_send_hello(const struct local_host *host, const struct taken_cpus *taken,
                           const struct host_network *network, struct wire *wire)
{
    struct utsname system;

    uname(&system);
    CLEANUP_FREE char *topology = topology_encode(host->topology);
    size_t size = strlen(topology);
    CLEANUP_FREE char *hash = xasprintf("%016" PRIx64, hash_bytes(topology, size));
    CLEANUP_FREE char *machine = identify_machine(network->stack, system.nodename);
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
    };

    wire_send_message(wire, 0, &(struct message){.type = MSG_HELLO, .hello = hello});
}
