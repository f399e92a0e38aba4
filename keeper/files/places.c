#include "keeper/files/places.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/view.h"
#include "ship/archive/places.h"
#include "transport/bootstrap/script.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define LIBRARY_SETTING "LD_LIBRARY_PATH="

enum {
    FIRST_LINE_BYTES = 256,
    LONGEST_SCRIPT = 1 << 20
};

/* Another run may have made the folder, only to show its own copy there. */
static bool is_lacking(const char *path)
{
    CLEANUP_FREE char *real = realpath(path, NULL); /* the directory's copy has links to the tree */
    struct stat status;

    return real == NULL || strstr(real, "/" ROOT_NAME "/") ||
           (stat(path, &status) == 0 && S_ISDIR(status.st_mode) && !mount_point_has_files(path));
}

static void list_places(const struct relocation *relocation, const struct local_run *run,
                        struct strv *places)
{
    strv_add_all(places, &relocation->places);
    for (int i = 0; i < relocation->links.count; i += 2) {
        const char *name = relocation->links.items[i];

        if (name[0] == '/' && !place_within_any(places, name) &&
            (is_lacking(name) || place_within_any(&run->shown, name)))
            strv_add(places, name);
    }
}

void places_begin(struct program_places *self, struct shipped_job shipped, struct local_job *job,
                  struct strv *env)
{
    const struct relocation *relocation = &shipped.offer->relocation;
    const char *home = env_get(env, "HOME");
    struct shipped_places tree = {&self->paths, shipped.root, .is_checked = true};

    list_places(relocation, job->run, &self->paths);
    self->are_shown = home && relocation->home && strcmp(home, relocation->home) == 0;
    for (int i = 0; i < self->paths.count; i++)
        self->are_shown &= view_show_place(job->run, shipped.root, self->paths.items[i],
                                           !strv_has(&relocation->links, self->paths.items[i]));
    for (int i = 0; self->paths.count && i < env->count; i++) {
        CLEANUP_FREE char *entry = env->items[i];

        env->items[i] = paths_into_tree(tree, entry);
        if (strcmp(entry, env->items[i]) != 0) /* so that spawned jobs do not inherit it */
            env_put(&job->defaults, env->items[i]);
    }
}

/* Takes the text. */
static char *replace_all(char *text, const char *old, const char *new)
{
    struct text result;
    const char *rest = text;

    text_open(&result);
    for (const char *at; (at = strstr(rest, old)); rest = at + strlen(old))
        fprintf(result.file, "%.*s%s", (int)(at - rest), rest, new);
    fputs(rest, result.file);
    free(text);
    return text_close(&result);
}

/* On the head, a command that sets the variable anew still has the system's libraries. Here it must
 * keep the shipped ones. Takes the text. */
static char *keep_libraries(char *text, const struct strv *env, bool is_for_shell)
{
    const char *list = env_get(env, "LD_LIBRARY_PATH");

    if (!list || !strstr(text, LIBRARY_SETTING) ||
        fnmatch("*$?({)LD_LIBRARY_PATH*", text, FNM_EXTMATCH) == 0)
        return text;
    CLEANUP_FREE char *word = is_for_shell ? shell_quote(list) : xstrdup(list);
    CLEANUP_FREE char *setting = xasprintf(LIBRARY_SETTING "%s:", word);

    return replace_all(text, LIBRARY_SETTING, setting);
}

static char *lead_text(const struct program_places *self, struct shipped_job shipped,
                       const char *text, bool is_for_shell)
{
    const char *home = is_for_shell ? shipped.offer->relocation.home : NULL;

    return paths_into_tree((struct shipped_places){&self->paths, shipped.root, home, true}, text);
}

static bool is_shell(const char *path)
{
    return fnmatch("?(ba|da|z|k)sh", basename(path), FNM_EXTMATCH) == 0;
}

void places_lead_arguments(const struct program_places *self, struct shipped_job shipped,
                           const struct strv *env, struct strv *argv)
{
    for (int i = 0; i < argv->count; i++) {
        CLEANUP_FREE char *word = argv->items[i];
        bool is_for_shell =
            i > 1 && is_shell(argv->items[i - 2]) && fnmatch("-*c", argv->items[i - 1], 0) == 0;

        argv->items[i] = lead_text(self, shipped, word, is_for_shell);
        if (is_for_shell || starts_with(word, LIBRARY_SETTING))
            argv->items[i] = keep_libraries(argv->items[i], env, is_for_shell);
    }
}

/* Returns a command that runs the text, which it takes; or NULL if that cannot be written. */
static char *write_script(struct run_files *files, char *text)
{
    CLEANUP_FREE char *own = replace_all(text, "BASH_SOURCE", "MUSTER_SCRIPT");
    CLEANUP_FREE char *path = path_from(files->temporary.path, "script.XXXXXX");
    struct error ignored; /* the original then says what it lacks */
    int fd = run_files_make(&files->temporary, &ignored) == 0 ? mkostemp(path, O_CLOEXEC) : -1;
    bool is_written = fd >= 0 && write(fd, own, strlen(own)) == (ssize_t)strlen(own);
    CLEANUP_FREE char *quoted = shell_quote(path);

    if (fd >= 0)
        close(fd);
    return is_written ? xasprintf("MUSTER_SCRIPT=$0; . %s", quoted) : NULL;
}

/* `at` is the script's index. The result is "" if no shell runs a file. */
static char *read_script(const struct strv *env, const struct strv *argv, int at)
{
    CLEANUP_FREE char *path =
        path_from(env_get(env, "PWD"), at < argv->count ? argv->items[at] : "");
    CLEANUP_FREE char *first = file_read_start(path, FIRST_LINE_BYTES);

    first[strcspn(first, "\n")] = '\0';
    return at > 0 || fnmatch("#!*[/ ]sh", first, 0) == 0 ? file_read_start(path, LONGEST_SCRIPT)
                                                         : xstrdup("");
}

void places_lead_script(const struct program_places *self, struct shipped_job shipped,
                        struct run_files *files, const struct strv *env, struct strv *argv)
{
    int at = !is_shell(argv->items[0]) ? 0 : argv->count > 2 && argv->items[1][0] == '-' ? 2 : 1;
    CLEANUP_FREE char *text = read_script(env, argv, at);
    char *moved = keep_libraries(
        self->are_shown ? xstrdup(text) : lead_text(self, shipped, text, true), env, true);

    if (strlen(text) == LONGEST_SCRIPT || strcmp(moved, text) == 0) {
        free(moved);
        return;
    }
    CLEANUP_FREE char *command = write_script(files, moved);
    struct strv words = {0};

    if (command == NULL)
        return;
    if (at == 0)
        strv_add(&words, _PATH_BSHELL);
    for (int i = 0; i < argv->count; i++) {
        if (i == at)
            strv_add_vector(&words, (char *[]){"-c", command, NULL});
        strv_add(&words, argv->items[i]);
    }
    strv_clear(argv);
    *argv = words;
}
