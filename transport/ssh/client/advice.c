#include "transport/ssh/client/advice.h"

#include <string.h>

#include "util/alloc.h"

void advise_unresolved(const char *name, const char *cause, struct ending *ending)
{
    ending_set(ending, OUTCOME_UNREACHABLE,
               "cannot resolve the name %s: %s; check its spelling, or use an address", name,
               cause);
}

void advise_unreachable(const struct ssh_access *access, const char *cause, struct ending *ending)
{
    ending_set(ending, OUTCOME_UNREACHABLE,
               "cannot connect to ssh port %d: %s; check that the host is up and runs sshd",
               access->port, cause);
}

void advise_no_descriptors(struct ending *ending)
{
    ending_set(ending, OUTCOME_FAILED, "too many open files; raise their limit (ulimit -n)");
}

void advise_dropped(struct ending *ending)
{
    ending_set(ending, OUTCOME_DROPPED,
               "the connection keeps closing before sshd's greeting; check the "
               "server's MaxStartups and access rules");
}

void advise_changed_key(const char *name, const char *path, int line, struct ending *ending)
{
    ending_set(ending, OUTCOME_FAILED,
               "the host key has changed from the one in %s:%d, which could be an attack; if you "
               "expected it, run: ssh-keygen -f '%s' -R '%s'",
               path, line, path, name);
}

void advise_revoked_key(struct ending *ending)
{
    ending_set(ending, OUTCOME_FAILED,
               "the host key is marked as revoked; the host needs a new one");
}

/* The text after `before`, up to the first of `until`; empty if `before` is not there. */
static char *text_after(const char *stderr_text, const char *before, const char *until)
{
    const char *found = strstr(stderr_text, before);

    found = found ? found + strlen(before) : "";
    return xstrndup(found, strcspn(found, until));
}

static const char *line_start(const char *stderr_text, const char *within)
{
    while (within > stderr_text && within[-1] != '\n')
        within--;
    return within;
}

/* ssh says "Offending TYPE key in PATH:LINE" and "Host key for NAME has changed". */
static void read_changed_key(const struct ssh_access *access, const char *stderr_text,
                             struct ending *ending)
{
    const char *offence = strstr(stderr_text, "Offending ");
    CLEANUP_FREE char *place = text_after(offence ? offence : "", " key in ", "\n");
    CLEANUP_FREE char *name = text_after(stderr_text, "ost key for ", " \n");
    char *colon = strrchr(place, ':');
    int line = 0;

    if (colon && parse_int(colon + 1, 0, 1 << 30, &line))
        *colon = '\0';
    advise_changed_key(name[0] ? name : access->known_name, place, line, ending);
}

/* ssh says "USER@HOST: Permission denied (METHODS).", where HOST may be a jump host. */
static void read_denial(const struct ssh_access *access, const char *stderr_text,
                        const char *denial, struct ending *ending)
{
    const char *start = line_start(stderr_text, denial);
    CLEANUP_FREE char *who = xstrndup(start, (size_t)(denial - start));
    CLEANUP_FREE char *methods = text_after(denial, "(", ")\n");
    const char *host = strchr(who, '@') ? strrchr(who, '@') + 1 : access->hostname;

    if (access->has_proxy && strcasecmp(host, access->hostname) != 0 &&
        strcasecmp(host, access->known_name) != 0)
        error_set(&ending->why, "the jump host refused your key; run: ssh-copy-id %s", who);
    else if (!strstr(methods, "publickey"))
        error_set(&ending->why,
                  "ssh wants %s, and there is no terminal or SSH_ASKPASS to ask; allow keys there, "
                  "or log in once with ControlMaster and ControlPersist",
                  methods);
    else
        access_explain_refusal(access, &ending->why);
}

/* A line that names the cause better than the last one, which a jump host's failure hides. */
static const char *line_with_cause(const char *stderr_text)
{
    static const char *const signs[] = {"open failed", "Could not resolve", "connect to host",
                                        "not found", "No such file"};

    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strstr(stderr_text, signs[i]))
            return line_start(stderr_text, strstr(stderr_text, signs[i]));
    return NULL;
}

static void read_connection_failure(const struct ssh_access *access, const char *stderr_text,
                                    struct ending *ending)
{
    const char *line = line_with_cause(stderr_text);
    CLEANUP_FREE char *text =
        line ? xstrndup(line, strcspn(line, "\n")) : xstrdup(ending->why.text);
    const char *cause = strrchr(text, ':') ? strrchr(text, ':') + 1 : text;

    cause += strspn(cause, " ");
    if (!access->has_proxy && strstr(text, "Could not resolve"))
        advise_unresolved(access->hostname, cause, ending);
    else if (!access->has_proxy && strstr(text, "connect to host"))
        advise_unreachable(access, cause, ending);
    else if (!line && strstr(stderr_text, "_exchange_identification"))
        advise_dropped(ending);
    else
        error_set(&ending->why, "ssh failed: %s; try it yourself: ssh -v %s",
                  text[0] ? text : "it gave no reason", access->destination);
    if (ending->outcome == OUTCOME_UNREACHABLE) /* ssh has made its own ConnectionAttempts */
        ending->outcome = OUTCOME_FAILED;
}

void advise_from_openssh(const struct ssh_access *access, const char *stderr_text,
                         struct ending *ending)
{
    const char *denial = strstr(stderr_text, ": Permission denied (");
    bool key_rejected = strstr(stderr_text, "Host key verification failed") != NULL;

    ending->outcome = OUTCOME_FAILED;
    if (key_rejected && strcasestr(stderr_text, "revoked"))
        advise_revoked_key(ending);
    else if (key_rejected && strstr(stderr_text, "HAS CHANGED"))
        read_changed_key(access, stderr_text, ending);
    else if (key_rejected)
        error_set(&ending->why,
                  "%s host key is not in known_hosts; to check and accept it, run: ssh %s",
                  access->has_proxy ? "its or its jump host's" : "its", access->destination);
    else if (denial)
        read_denial(access, stderr_text, denial, ending);
    else
        read_connection_failure(access, stderr_text, ending);
}
