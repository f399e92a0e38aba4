#include "hnp/launch/spawn_rights.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "ship/archive/ignore.h"
#include "util/alloc.h"

static bool is_here(const struct run *run, const char *name)
{
    return run->request.context->io.is_here(&(struct link_target){.name = name});
}

/* There are none if any host may be added. */
static const struct strv *patterns_of(const struct run *run)
{
    const struct strv *own = &run->request.spec->addable_hosts;

    return own->count ? own : &run->request.context->settings.addable_hosts;
}

/* No wildcard stands for a user or a port that the pattern does not mention. */
static bool matches_any(const struct strv *patterns, const char *login)
{
    for (int i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];

        if (!strchr(pattern, '@') == !strchr(login, '@') &&
            !strchr(pattern, '=') == !strchr(login, '=') &&
            fnmatch(pattern, login, FNM_CASEFOLD | FNM_NOESCAPE) == 0)
            return true;
    }
    return false;
}

/* NULL unless the run has the host, or has had it and the user has not removed it. */
static const struct host *find_own(const struct run *run, const char *name)
{
    const struct ledger *ledger = &run->ledger;
    const struct host *host = registry_find(run->request.list->registry, name);

    return host && !ledger_get(ledger, host)->is_barred &&
                   (ledger_was_given(ledger, host) ||
                    ledger_get(ledger, host)->share.state != SHARE_UNSTATED)
               ? host
               : NULL;
}

/* `own` may be NULL. A host that is in use keeps its login, whatever is stated. */
static bool chooses_login(const struct named_host *named, const struct host *own)
{
    if (own == NULL)
        return named->user || named->port;
    return !host_keeps_login(own) &&
           ((named->user && !(own->user && strcmp(named->user, own->user) == 0)) ||
            (named->port && named->port != own->port));
}

int spawn_check_login(const struct run *run, bool is_trusted, const struct named_host *named,
                      struct error *err)
{
    const struct host *own = find_own(run, named->name);
    bool chooses = chooses_login(named, own);
    const struct strv *patterns = patterns_of(run);
    CLEANUP_FREE char *login =
        xasprintf("%s%s%s%s%.0d", named->user ? named->user : "", named->user ? "@" : "",
                  named->name, named->port ? " port=" : "", named->port);

    if (matches_any(patterns, login) || (!chooses && is_here(run, named->name)))
        return 0;
    if (chooses && !is_trusted)
        return fail(err,
                    "a rank on another host may not choose a login's user or port; set them in "
                    "~/.ssh/config, or give --allow-add-host '%s'",
                    login);
    if (own || patterns->count == 0 || matches_any(patterns, named->name))
        return 0;
    return fail(err, "%s is not among the run's hosts or in --allow-add-host; add it to either",
                named->name);
}

/* Whether the user has named this machine. What a host says of itself does not count. */
static bool was_given_head(const struct run *run)
{
    const struct registry *registry = run->request.list->registry;
    const struct strv *patterns = patterns_of(run);

    for (int i = 0; i < registry->count; i++)
        if (ledger_was_given(&run->ledger, registry->hosts[i]) && host_is_here(registry->hosts[i]))
            return true;
    for (int i = 0; i < patterns->count; i++)
        if (is_here(run, patterns->items[i]))
            return true;
    return registry->context->settings.hosts_are_pretend;
}

int spawn_check_head(const struct run *run, const struct claims *claims, struct error *err)
{
    for (int i = 0; i < claims->count; i++) {
        const struct host *host = claims_host(claims, i);

        if (claims->items[i].link == LINK_NEEDED && host_is_on_head(host) &&
            !ledger_was_given(&run->ledger, host) && !was_given_head(run))
            return fail(err,
                        "%s is the machine that muster runs on, and not among the run's hosts; "
                        "to run ranks there, list it, as in -H localhost",
                        claims->items[i].host->name);
    }
    return 0;
}

/* What the mirror keeps from the hosts does not count, nor does any other hidden file. */
static bool is_in_directory(const struct job *job, const struct text_file *file)
{
    CLEANUP(ignore_clear) struct ignore_rules rules = {0};

    ignore_add(&rules, job->run->mirror.rules ? job->run->mirror.rules : file->rules);
    ignore_add(&rules, ".*");
    return file->below && !ignore_covers(&rules, file->below, false);
}

static bool is_rankfile(const struct text_file *file)
{
    CLEANUP(policy_clear) struct map_policy policy = {.mapping.file = xstrdup(file->path)};
    struct error ignored;

    return policy_load_file(&policy, file->text, strlen(file->text), &ignored) == 0;
}

/* A file with a password alone on its line is a valid hostfile too. So a line must have slots=, or
 * else all must name hosts that the user has. */
static bool is_plainly_hostfile(const struct job *job, const char *text)
{
    CLEANUP(host_list_clear) struct host_list hosts = {0};
    const struct strv *patterns = patterns_of(job->run);
    struct error ignored;
    bool are_all_known = true;

    if (host_list_parse(&hosts, text, strlen(text), HOSTS_ADD_FILE, "", &ignored) < 0)
        return false;
    for (const struct host_entry *at = hosts.entries; at < hosts.entries + hosts.count; at++) {
        if (at->slots != SLOTS_UNSTATED && !at->has_colon)
            return true;
        are_all_known &= find_own(job->run, at->name) || matches_any(patterns, at->name);
    }
    return are_all_known;
}

int spawn_check_file(const struct job *job, const struct text_file *file, struct error *err)
{
    if (job->has_trusted_parent || is_in_directory(job, file) ||
        is_plainly_hostfile(job, file->text) || is_rankfile(file))
        return 0;
    return fail(err,
                "%s is not plainly a hostfile or rankfile, and its text is not for other hosts; "
                "write lines such as: n1 slots=4",
                file->path);
}
