#include "transport/bootstrap/script.h"

#include <stdlib.h>
#include <string.h>

#include "transport/protocol/resumable.h"
#include "util/alloc.h"
#include "util/strv.h"

#define USUAL_FOLDER "~/.cache/muster"

static const char *const status_words[] = {
    [SCRIPT_TESTS_STDIN] = "speak",     [SCRIPT_NO_STDIN] = "deaf",
    [SCRIPT_NO_COPY] = "search",        [SCRIPT_WANTS_IMAGE] = "send",
    [SCRIPT_WANTS_LIBRARY] = "library", [SCRIPT_WANTS_CONTENT] = "content",
    [SCRIPT_RUNS_CACHED] = "cached",    [SCRIPT_RUNS] = "start",
    [SCRIPT_NOT_FOUND] = "missing",     [SCRIPT_WRONG_MACHINE] = "machine",
    [SCRIPT_NO_DIRECTORY] = "homeless", [SCRIPT_CANNOT_RUN] = "unrunnable",
};

/* `soon` limits a command that waits for the head, if the host has a timeout(1). */
static const char common_functions[] =
    "cue() { printf \"\\n" STATUS_LINE "%s\\n\" \"$*\"; }; "
    "soon() { timeout 9 true 2>/dev/null && set -- timeout $quiet \"$@\"; \"$@\"; }; ";

static const char stdin_check[] =
    "cue speak; soon /bin/sh -c \"read -r line\" || { cue deaf; exit 1; }; ";

static const char run_installed[] =
    "command -v \"$file\" >/dev/null || { cue missing; exit 127; }; "
    "cue start; exec \"$file\" --daemon $quiet";

/* `each` tries a function on the places for a copy. A copy at home is found with no fork.
 * The login's PATH may lack the standard tools, and `begin` gives it back as it was. */
static const char cache_functions[] =
    "login=$PATH; PATH=$PATH:/usr/bin:/bin; begin() { PATH=$login; exec \"$1\" --daemon $quiet; }; "
    "each() { $1 \"${XDG_CACHE_HOME:-$HOME/.cache}/muster\"; uid=$(id -u); "
    "for base in ${TMPDIR:+\"$TMPDIR\"} /tmp /var/tmp /dev/shm; "
    "do $1 \"$base/muster-cache-$uid\"; done; }; "
    "mine() { [ -O \"$1\" ] && [ ! -h \"$1\" ]; }; "
    "usable() { file=$1/$name; mine \"$1\" && mine \"$file\" && [ -x \"$file\" ]; }; "
    "run() { usable \"$1\" || return; cue cached; "
    "[ -d \"$1/libs-$name\" ] && [ -e \"$1/libs-$name/for-$(uname -n)\" ] && load \"$1\"; "
    "begin \"$file\"; }; "
    "load() { libs=$1/libs-$name; set -- \"$1\" $(getconf GNU_LIBC_VERSION 2>/dev/null); "
    "export " HOST_GLIBC_VARIABLE "=${3:-0}; PATH=$login; "
    "exec \"$libs/ld.so\" --library-path \"$libs\" \"$1/$name\" --daemon $quiet; }; ";

/* `reserve` finds out about permissions, noexec and quotas while another place can still be tried.
 * `keep` links rather than renames: a file replaced under a host that runs it over NFS is gone.
 * `queue` has hosts that share the place wait for the first one's copy, while its piece has grown
 * within five seconds. If that leaves none, the others all take their own at once.
 * `take` reads a file for as long as it grows. Its cat ends with the reader, which holds the pipe.
 * `equip` fetches muster's own loader and libraries, for a host whose C library is too old. The
 * head has those only for its own architecture. */
static const char install_functions[] =
    "instead() { cue \"$@\"; command -v muster >/dev/null || exit 1; tidy; "
    "begin muster; }; "
    "pass() { why=\"$why${why:+, }$1 $2\"; rm -f \"$part\"; rmdir \"$1\" 2>/dev/null; return 1; }; "
    "reserve() { part=; (umask 077; mkdir -p \"$1\") && mine \"$1\" && chmod 700 \"$1\" && "
    "part=$(mktemp \"$1/part-XXXXXX\") || pass \"$1\" \"is read-only or not yours\" || return; "
    "chmod 700 \"$part\"; [ -x \"$part\" ] || pass \"$1\" \"is mounted noexec\" || return; "
    "head -c $size /dev/zero >\"$part\" || pass \"$1\" \"is full\"; }; "
    "keep() { ln \"$part\" \"$1/$name\" 2>/dev/null || "
    "{ usable \"$1\" && cmp -s \"$part\" \"$file\"; } || mv -f \"$part\" \"$1/$name\"; "
    "rm -f \"$part\" ${turn:+\"$turn\"}; turn=; }; "
    "ready() { usable \"$1\" && tidy && run \"$1\"; }; "
    "queue() { had=; waits=0; until ln \"$part\" \"$1/part-coming\" 2>/dev/null; do ready \"$1\"; "
    "has=$(wc -c 2>/dev/null <\"$1/part-coming\") || { ready \"$1\"; return; }; "
    "[ \"$has\" = \"$had\" ] || waits=0; had=$has; waits=$((waits + 1)); [ $waits -le 25 ] || "
    "break; "
    "cue search; sleep .2 2>/dev/null || { sleep 1; waits=$((waits + 4)); }; done; "
    "turn=$1/part-coming; ready \"$1\"; [ -z \"$had\" ] || { rm -f \"$turn\"; turn=; }; }; "
    "prune() (cd \"$1\" && { ls -t | grep ^muster- | grep -vx $name | tail -n +4 | xargs rm -f; "
    "for old in $(ls | grep ^libs-); do [ -e ${old#libs-} ] || rm -rf $old; done; "
    "find . -name \"part-*\" -mmin +60 -prune -exec rm -rf {} +; }) 2>/dev/null; "
    "take() { { head -c $1 <&3 4>&1 >\"$2\" & echo $!; } | { read -r reader; had=0; "
    "until soon cat; do has=$(wc -c <\"$2\"); [ $has -gt $had ] || { kill $reader; break; }; "
    "had=$has; done; }; [ $(wc -c <\"$2\") -eq $1 ] || exit 1; } 3<&0; "
    "fetch() { while cue library; set -- \"$1\" $(soon head -n 1); [ \"$2\" ]; do cue content; "
    "take $3 \"$1/$2\"; done; "
    "chmod 700 \"$1/ld.so\"; \"$1/ld.so\" --library-path \"$1\" \"$part\" --version "
    ">/dev/null 2>&1 </dev/null; }; "
    "equip() { [ $image = 0 ] && mkdir \"$part.d\" && fetch \"$part.d\" || return; keep \"$1\"; "
    "[ -d \"$1/libs-$name\" ] || mv -T \"$part.d\" \"$1/libs-$name\" 2>/dev/null; "
    "rm -rf \"$part.d\"; : >\"$1/libs-$name/for-$(uname -n)\"; prune \"$1\"; cue start; "
    "load \"$1\"; }; "
    "put() { reserve \"$1\" 2>/dev/null || return; $sharing \"$1\"; cue send $image; take $size "
    "\"$part\"; "
    "said=$(\"$part\" --version 2>&1 </dev/null) || equip \"$1\" || "
    "instead unrunnable $said; "
    "keep \"$1\"; prune \"$1\"; cue start; begin \"$1/$name\"; }; ";

static const char install[] =
    "cue search; set -f; part=; turn=; why=; "
    "tidy() { [ -z \"$part\" ] || rm -rf \"$part\" \"$part.d\" ${turn:+\"$turn\"}; }; "
    "trap tidy EXIT; "
    "trap \"exit 1\" HUP PIPE TERM; "
    "choose; $cached run; each put; instead homeless \"$why\"";

char *shell_quote(const char *text)
{
    struct text quoted;
    FILE *out = text_open(&quoted);

    fputc('\'', out);
    while (*text) {
        text += fwrite(text, 1, strcspn(text, "'\\!"), out);
        if (*text)
            fprintf(out, "'\\%c'", *text++);
    }
    fputc('\'', out);
    return text_close(&quoted);
}

static void write_installed(FILE *out, const char *path)
{
    bool at_home = starts_with(path, "~/");
    CLEANUP_FREE char *quoted = shell_quote(path + at_home);

    fprintf(out, "file=%s%s; %s", at_home ? "$HOME" : "", quoted, run_installed);
}

static const char *build_id(const struct image *image)
{
    return image->identity.build_id ? image->identity.build_id : "";
}

/* Hosts of two architectures may share a home. A host that has an image's loader is nearly always
 * of its architecture, and that test costs no process. The caller frees the result. */
static char *quote_loader(const struct image *image)
{
    return shell_quote(image->identity.loader ? image->identity.loader : "/");
}

static void write_choice(FILE *out, const struct images *images)
{
    fputs("choose() { case $(uname -sm) in ", out);
    for (int i = 0; i < images->count; i++)
        fprintf(out, "\"Linux %s\") image=%d name=muster-%s size=%zu;; ",
                images->items[i].identity.machine, i, build_id(&images->items[i]),
                images->items[i].content.size);
    fputs("*) instead machine $(uname -sm); esac; }; ", out);
}

static void write_copy(FILE *out, const struct script *script)
{
    const struct image *own = &script->images->items[0];
    CLEANUP_FREE char *loader = quote_loader(own);

    fprintf(out, "name=muster-%s; %s%s", build_id(own), cache_functions,
            script->skips_cache ? "cached=:; sharing=:; " : "cached=each; sharing=queue; ");
    fprintf(out, "[ -e %s ] && $cached run; ", loader);
    write_choice(out, script->images);
    fprintf(out, "%s%s", install_functions, install);
}

char *script_text(const struct script *script)
{
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "quiet=%d; %s", script->wait_seconds, common_functions);
    if (script->checks_stdin)
        fputs(stdin_check, out);
    if (script->sends_key)
        fputs("export " LINK_KEY_VARIABLE "=1; ", out);
    if (script->daemon_path)
        write_installed(out, script->daemon_path);
    else
        write_copy(out, script);
    return text_close(&text);
}

/* A copy in the usual place is started by the login shell itself, which spares the host an exec.
 * sh, csh and fish all read this alike. */
static void write_shortcut(FILE *out, const struct image *image, int wait_seconds)
{
    const char *id = build_id(image);
    CLEANUP_FREE char *file = xasprintf(USUAL_FOLDER "/muster-%s", id);
    CLEANUP_FREE char *loader = quote_loader(image);

    fprintf(out,
            "test -e %s -a -O " USUAL_FOLDER " -a ! -h " USUAL_FOLDER
            " -a -O %s -a ! -h %s -a -x %s -a ! -d " USUAL_FOLDER "/libs-muster-%s",
            loader, file, file, file, id);
    fprintf(out, " && echo && echo " STATUS_LINE "%s && exec %s --daemon %d; ",
            status_words[SCRIPT_RUNS_CACHED], file, wait_seconds);
}

char *script_command(const struct script *script)
{
    CLEANUP_FREE char *text = script_text(script), *quoted = shell_quote(text);
    struct text command;
    FILE *out = text_open(&command);

    if (!(script->daemon_path || script->checks_stdin || script->skips_cache || script->sends_key ||
          script->needs_sh))
        for (int i = 0; i < script->images->count; i++)
            write_shortcut(out, &script->images->items[i], script->wait_seconds);
    fprintf(out, "exec /bin/sh -c %s", quoted);
    return text_close(&command);
}

enum script_status script_read_status(const char *line, const char **detail)
{
    if (!starts_with(line, STATUS_LINE))
        return SCRIPT_SILENT;
    line += strlen(STATUS_LINE);
    size_t size = strcspn(line, " ");

    *detail = line + size + (line[size] == ' ');
    for (int status = SCRIPT_SILENT + 1; status < COUNT_OF(status_words); status++)
        if (strlen(status_words[status]) == size && starts_with(line, status_words[status]))
            return status;
    return SCRIPT_SILENT;
}
