#include "keeper/start/config_files.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

enum {
    MOST_BYTES = 256 << 10 /* how much of a file is searched */
};

bool file_mentions(const char *path, const char *key)
{
    char *text = file_read_start(path, MOST_BYTES),
         *rest = starts_with(text, "\177ELF") || !strstr(text, key) ? NULL : text;
    bool found = false;

    for (char *line; !found && (line = strsep(&rest, "\n"));)
        found = strstr(strsep(&line, "#"), key);
    free(text);
    return found;
}

bool any_file_mentions(const char *folders, const char *file, const char *key)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    bool found = false;

    path_split_search(&paths, folders, ".", file);
    for (int i = 0; i < paths.count && !found; i++)
        found = file_mentions(paths.items[i], key);
    return found;
}

/* Where Open MPI is installed is not known before it is loaded, so all likely places are tried. */
bool open_mpi_files_mention(const struct local_program *program, const char *key)
{
    static const char name[] = "openmpi-mca-params.conf",
                      beside[] = "../etc/openmpi-mca-params.conf";
    const struct strv *env = &program->env;
    CLEANUP_FREE char *own =
        xstrndup(program->file, (size_t)(basename(program->file) - program->file));
    CLEANUP(elf_links_clear) struct elf_links links = {0};

    elf_read_links(program->file, &links);

    return any_file_mentions(env_get(env, "HOME"), ".openmpi/mca-params.conf", key) ||
           any_file_mentions("/etc/openmpi:/etc/openmpi-x86_64:/etc/openmpi-aarch64", name, key) ||
           any_file_mentions(env_get(env, "OPAL_SYSCONFDIR"), name, key) ||
           any_file_mentions(env_get(env, "PATH"), beside, key) ||
           any_file_mentions(env_get(env, "LD_LIBRARY_PATH"), beside, key) ||
           any_file_mentions(own, beside, key) || any_file_mentions(links.search_path, beside, key);
}
