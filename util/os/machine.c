#include "util/os/machine.h"

#include <stdint.h>
#include <sys/stat.h>

#include "util/alloc.h"
#include "util/file.h"

static uintmax_t namespace_number(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

char *machine_identify_stack(void)
{
    return xasprintf("%s %ju", file_read_kernel("/proc/sys/kernel/random/boot_id").text,
                     namespace_number("/proc/self/ns/net"));
}

/* Containers share the kernel's boot id, and at times the host name, but not their namespaces. */
char *machine_identify(const char *stack, const char *hostname)
{
    return xasprintf("%s %s %ju ", stack, hostname, namespace_number("/proc/self/ns/pid"));
}
