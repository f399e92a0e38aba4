#include "util/os/environment.h"

#include <string.h>

#include "util/alloc.h"

/* A name that ends in '*' stands for all that start so. */
static const char *const host_names[] = {
    "_",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "HOSTTYPE",
    "HWLOC_SYNTHETIC",
    "HWLOC_THISSYSTEM",
    "HWLOC_XMLFILE",
    "KRB5CCNAME",
    "LOGNAME",
    "MACHTYPE",
    "MAIL",
    "OLDPWD",
    "PWD",
    "SHELL",
    "SHLVL",
    "SLURMD_*",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GTIDS",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_PROCID",
    "SLURM_TASK_PID",
    "SSH_*",
    "STY",
    "TEMP",
    "TMP",
    "TMPDIR",
    "TMUX",
    "TMUX_PANE",
    "USER",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SEAT",
    "XDG_SESSION_*",
    "XDG_VTNR",
};

bool env_describes_host(const char *entry)
{
    size_t size = strcspn(entry, "=");

    for (int i = 0; i < COUNT_OF(host_names); i++) {
        size_t stem = strcspn(host_names[i], "*");

        if ((size == stem || host_names[i][stem]) && strncmp(entry, host_names[i], stem) == 0)
            return true;
    }
    return false;
}
