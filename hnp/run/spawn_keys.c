#include "hnp/run/spawn_keys.h"

#include <string.h>

#include "util/alloc.h"

const char *spawn_key(const struct spawn_program *program, const char *key)
{
    for (int i = program->info_count - 1; i >= 0; i--)
        if (strcmp(program->info[i].key, key) == 0 && program->info[i].value[0])
            return program->info[i].value;
    return NULL;
}

enum {
    FIRST_POLICY_KEY = 6
};

static char *join_keys(const struct spawn_program *program, int first)
{
    static const char *const keys[] = {"add-host",
                                       "add-hostfile",
                                       "host",
                                       "hosts",
                                       "hostfile",
                                       "soft",
                                       [FIRST_POLICY_KEY] = "map_by",
                                       "npernode",
                                       "ppr",
                                       "rank_by",
                                       "bind_to",
                                       "threads_per_rank",
                                       "gpus_per_rank"};
    CLEANUP(strv_clear) struct strv given = {0};

    for (int i = first; i < COUNT_OF(keys); i++)
        if (spawn_key(program, keys[i]))
            strv_take(&given, xasprintf("%s=%s", keys[i], spawn_key(program, keys[i])));
    return strv_join(&given, ", ");
}

char *spawn_keys_for_map(const struct spawn_program *program)
{
    return join_keys(program, 0);
}

char *spawn_policy_keys(const struct spawn_program *program)
{
    return join_keys(program, FIRST_POLICY_KEY);
}

void spawn_keys_note_ignored(const struct spawn_program *program, struct client_ref *client)
{
    static const struct {
        const char *key, *advice;
    } ignored[] = {
        {"arch", "choose the hosts with the key host"},
        {"file", "give each setting as a key of its own"},
        {"mapper", "use the key map_by"},
        {"pernode", "use the key npernode"},
        {"machinefile", "use the key hostfile"},
        {"personality", "every rank is offered both PMI and PMIx"},
        {"display_map", "--display-map shows the map of every spawn"},
        {"ompi_prefix", "use --prefix, or the key path"},
        {"ompi_preload_binary", "use --preload-binary or --ship"},
        {"ompi_preload_files", "use --preload-files"},
        {"ompi_stdin_target", "only the first job reads stdin"},
        {"ompi_local_slave", "name this host in the key host"},
    };

    for (int i = 0; i < COUNT_OF(ignored); i++)
        if (spawn_key(program, ignored[i].key) && client_is_news(client, ignored[i].advice))
            client_say(client, "a spawn's info key %s has no effect: %s", ignored[i].key,
                       ignored[i].advice);
}
