#include "hnp/hosts/secrets.h"

#include "util/alloc.h"

bool secrets_are_kept_from(const struct run_spec *spec, const struct host *host)
{
    return spec->secrets.count && !registry_trusts(host);
}

void secrets_list_others(const struct run_spec *spec, struct strv *env)
{
    for (int i = 0; i < spec->inherited.count; i++) {
        const char *entry = spec->inherited.items[i];
        CLEANUP_FREE char *name = xstrndup(entry, strcspn(entry, "="));

        if (!strv_has(&spec->secrets, name))
            strv_add(env, entry);
    }
}

static bool is_set_or_unset(const struct strv *env, const char *name)
{
    return env_get(env, name) || strv_has(env, name);
}

static bool is_missed(const struct run_spec *spec, const char *name)
{
    for (int i = 0; i < spec->program_count; i++)
        if (!is_set_or_unset(&spec->programs[i].env, name))
            return true;
    return spec->program_count == 0 && !is_set_or_unset(&spec->run_env, name);
}

void secrets_print(FILE *out, const char *lead, const struct run_spec *spec)
{
    CLEANUP(strv_clear) struct strv missed = {0};

    for (int i = 0; i < spec->secrets.count; i++)
        if (is_missed(spec, spec->secrets.items[i]))
            strv_take(&missed, scrub_controls(xstrdup(spec->secrets.items[i]), '?', ""));
    CLEANUP_FREE char *names = strv_join(&missed, ", ");

    if (missed.count == 1)
        fprintf(out, "%s%s looks secret, so other hosts do not get it; -x %s sends it\n", lead,
                names, names);
    else if (missed.count)
        fprintf(out,
                "%s%s look secret, so other hosts do not get them; -x NAME sends one, and "
                "--genvall all\n",
                lead, names);
}
