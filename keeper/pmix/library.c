#include "keeper/pmix/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "keeper/os/processes.h"
#include "keeper/pmix/info.h"
#include "util/alloc.h"
#include "util/embed.h"
#include "util/os/libraries.h"

#define SYSTEM_LIBRARY "libpmix.so.2"

void library_list_in_use(struct strv *paths)
{
    struct process *below;
    int count = processes_below(&below);

    for (int i = 0; i < count; i++) {
        libraries_of_process(below[i].pid, paths);
        if (libraries_find(paths, "libpmix.so"))
            break;
        strv_clear(paths);
    }
    free(below);
}

const char *library_pml_setting(pid_t pid)
{
    static const char *const settings[][2] = {
        {"mca_pml_ob1.so", "OMPI_MCA_pml=ob1"},
        {"mca_pml_cm.so", "OMPI_MCA_pml=cm"},
        {"mca_pml_ucx.so", "OMPI_MCA_pml=ucx"},
    };
    CLEANUP(strv_clear) struct strv paths = {0};
    const char *setting = NULL;
    int loaded = 0;

    /* Open MPI unloads the candidates that it did not choose. */
    libraries_of_process(pid, &paths);
    for (int i = 0; i < paths.count; i++)
        loaded += starts_with(basename(paths.items[i]), "mca_pml_");
    for (int i = 0; loaded == 1 && i < COUNT_OF(settings); i++)
        if (libraries_find(&paths, settings[i][0]))
            setting = settings[i][1];
    return setting;
}

/* The rank may have found these through an LD_LIBRARY_PATH that the keeper lacks. */
static void load_dependencies(const struct strv *paths)
{
    static const char *const stems[] = {"libevent_core", "libevent_pthreads", "libhwloc.so"};

    for (int i = 0; i < COUNT_OF(stems); i++)
        if (libraries_find(paths, stems[i]))
            dlopen(libraries_find(paths, stems[i]), RTLD_LAZY);
}

/* The loader takes a library that it has already, so these are loaded from the bottom up. */
static void load_shipped(const char *path, const struct strv *folders)
{
    CLEANUP(strv_clear) struct strv needed = {0};

    libraries_add_needed(&needed, path, folders);
    for (int i = 0; i < needed.count; i++)
        dlopen(needed.items[i], RTLD_LAZY);
}

#ifdef MUSTER_LIBPMIX
EMBED(own_library, MUSTER_LIBPMIX);

/* A release leaves the system's libpmix aside, so that all hosts of a job have one version. */
static void *open_default(void)
{
    size_t packed = (size_t)(own_library_end - own_library_start);
    size_t size = ZSTD_getFrameContentSize(own_library_start, packed);
    CLEANUP_FREE char *bytes = xmalloc(size);

    ZSTD_decompress(bytes, size, own_library_start, packed);
    return library_open_bytes(bytes, size);
}
#else
static void *open_default(void)
{
    return dlopen(SYSTEM_LIBRARY, RTLD_LAZY);
}
#endif

/* Returns NULL unless there is one to try. */
static void *open_named(const char *chosen, const struct strv *paths, const struct strv *shipped)
{
    CLEANUP_FREE char *sent = libraries_search(shipped, SYSTEM_LIBRARY);
    const char *used = libraries_find(paths, "libpmix.so");
    const char *path = chosen ? chosen : used ? used : sent;

    if (path && shipped->count)
        load_shipped(path, shipped);
    if (used && !chosen)
        load_dependencies(paths);
    return path ? dlopen(path, RTLD_LAZY) : NULL;
}

int library_load(struct pmix_library *library, const char *chosen, const struct strv *paths,
                 const struct strv *shipped, struct error *err)
{
    void *handle = open_named(chosen, paths, shipped);

    /* The keeper may be unable to load the rank's own: that may lie in a container, or need a
     * newer glibc that was shipped for the rank alone. */
    if (handle == NULL && chosen == NULL)
        handle = open_default();
    if (handle == NULL)
        return fail(err,
                    "needs PMIx, but libpmix cannot be loaded (%s); install libpmix on that host, "
                    "or name a copy with --pmix-library",
                    dlerror());
    if (!(library->init = dlsym(handle, "PMIx_server_init")) ||
        !(library->register_nspace = dlsym(handle, "PMIx_server_register_nspace")) ||
        !(library->deregister_nspace = dlsym(handle, "PMIx_server_deregister_nspace")) ||
        !(library->register_client = dlsym(handle, "PMIx_server_register_client")) ||
        !(library->deregister_client = dlsym(handle, "PMIx_server_deregister_client")) ||
        !(library->notify_event = dlsym(handle, "PMIx_Notify_event")) ||
        !(library->setup_fork = dlsym(handle, "PMIx_server_setup_fork")) ||
        !(library->dmodex_request = dlsym(handle, "PMIx_server_dmodex_request")))
        return fail(err, "needs PMIx, but that is not a libpmix (%s); name one with --pmix-library",
                    dlerror());
    return 0;
}

/* Ranks never see these: their variables were settled when the keeper started. */
static void set_variables(const struct strv *run_env)
{
    for (int i = 0; i < run_env->count; i++)
        if (starts_with(run_env->items[i], "PMIX_"))
            putenv(run_env->items[i]);
    setenv("PMIX_MCA_gds", "hash", true);
    setenv("PMIX_MCA_psec", "native", true);

    /* The server finds the topology once, for all its ranks. Loading hwloc's plugins would cost
     * more than the rest of its start. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", true);
}

void library_set_alarm(bool on)
{
    alarm(on ? LIBRARY_TIMEOUT_SECONDS : 0);
}

int library_start(const struct pmix_library *library, const struct server_settings *settings,
                  struct error *err)
{
    /* A later libpmix copies a longer struct. */
    struct {
        pmix_server_module_t known;
        void *later[64];
    } module = {.known = *settings->upcalls};
    struct info_list info = {0};

    set_variables(settings->env);
    info_add_string(&info, PMIX_SERVER_TMPDIR, settings->directory);
    info_add_string(&info, PMIX_SYSTEM_TMPDIR, settings->directory);
    info_add_string(&info, PMIX_SERVER_NSPACE, settings->name);
    info_add(&info, PMIX_SERVER_RANK, PMIX_PROC_RANK)->data.rank = 0;
    info_add_string(&info, PMIX_HOSTNAME, settings->host);
    info_add_flag(&info, PMIX_SERVER_SHARE_TOPOLOGY);
    library_set_alarm(true);
    pmix_status_t status = library->init(&module.known, info.items, info.count);
    library_set_alarm(false);
    info_clear(&info);
    if (status != PMIX_SUCCESS)
        return fail(err,
                    "needs PMIx, but libpmix's server did not start (status %d); name another "
                    "libpmix with --pmix-library",
                    status);
    return 0;
}
