/* The one line that a node's login shell is given. It finds muster, or has it sent, and starts the
 * daemon. On the way it prints cues, which are lines of CUE_PREFIX, a word and any detail. */
#ifndef MUSTER_TRANSPORT_DIAL_SCRIPT_H
#define MUSTER_TRANSPORT_DIAL_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>

#define CUE_PREFIX "muster cue "

enum cue {
    CUE_NONE,
    CUE_SPEAK,     /* wants one line, as proof that stdin is carried */
    CUE_DEAF,      /* it was not */
    CUE_SEARCH,    /* no copy is at hand */
    CUE_SEND,      /* wants the image */
    CUE_CACHED,    /* starts a copy that was there */
    CUE_START,     /* starts a new copy, or an installed muster */
    CUE_MISSING,   /* --daemon-path names nothing */
    CUE_MACHINE,   /* another kind of machine, which the detail names */
    CUE_HOMELESS,  /* no directory will do; the detail says why not */
    CUE_UNRUNNABLE /* the copy does not run; the detail is the loader's complaint */
};

struct script {
    const char *daemon_path; /* NULL to use a copy of this build */
    const char *build_id;
    size_t image_size;
    bool checks_stdin;
    bool distrusts_cache;
};

/* Both are for the caller to free. The first is for sh; the second for any login shell. */
char *script_text(const struct script *script);
char *script_command(const struct script *script);

/* Reads a line that the script printed. `detail` points into it. */
enum cue cue_read(const char *line, const char **detail);

/* One word for sh, bash, zsh, csh and fish alike; but csh takes no newline. The caller frees it. */
char *shell_quote(const char *text);

#endif
