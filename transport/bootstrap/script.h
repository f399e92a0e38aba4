/* The one-line shell script that starts muster's daemon on a host. It finds muster there, or asks
 * for a copy. Its function `cue` reports each step as a line: STATUS_LINE, a word, any detail. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_SCRIPT_H
#define MUSTER_TRANSPORT_BOOTSTRAP_SCRIPT_H

#include "transport/bootstrap/image.h"

#define STATUS_LINE "muster cue "
#define HOST_GLIBC_VARIABLE "MUSTER_HOST_GLIBC"

enum script_status {
    SCRIPT_SILENT,
    SCRIPT_TESTS_STDIN,   /* wants one line, as proof that stdin is carried */
    SCRIPT_NO_STDIN,      /* the line did not come */
    SCRIPT_NO_COPY,       /* the host has no cached copy */
    SCRIPT_WANTS_IMAGE,   /* wants one of the images, whose index is the detail */
    SCRIPT_WANTS_LIBRARY, /* wants a line with the name and size of muster's next library */
    SCRIPT_WANTS_CONTENT, /* wants that library */
    SCRIPT_RUNS_CACHED,   /* starts a copy that was there */
    SCRIPT_RUNS,          /* starts a new copy, or an installed muster */
    SCRIPT_NOT_FOUND,     /* --daemon-path names nothing */
    SCRIPT_WRONG_MACHINE, /* there is no image for the machine that the detail names */
    SCRIPT_NO_DIRECTORY,  /* no directory will do; the detail says why not */
    SCRIPT_CANNOT_RUN     /* the copy does not run; the detail is the loader's complaint */
};

struct script {
    const char *daemon_path; /* NULL to use a copy of this build */
    const struct images *images;
    int wait_seconds; /* of silence, after which the script and a new daemon give up */
    bool checks_stdin;
    bool skips_cache;
    bool needs_sh;  /* the login shell lacks && or test */
    bool sends_key; /* see transport/protocol/resumable.h */
};

/* Both are for the caller to free. The first is for sh; the second for any login shell. */
char *script_text(const struct script *script);
char *script_command(const struct script *script);

/* Reads a line that the script printed. `detail` points into it. */
enum script_status script_read_status(const char *line, const char **detail);

/* One word for sh, bash, zsh, csh and fish alike; but csh takes no newline. The caller frees it. */
char *shell_quote(const char *text);

#endif
