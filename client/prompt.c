#include "client/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"
#include "util/table.h"

enum {
    LONGEST_ANSWER = 1024
};

/* A key's passphrase, and the pids of the ssh processes that have been given it. If one of them
 * asks again, the passphrase was wrong. */
struct passphrase {
    char *text;
    struct ints given;
};

struct prompt {
    struct event_base *base;
    prompt_handler *handler;
    void *owner;
    struct table passphrases; /* by their prompts */

    /* The rest describes the prompt that is being shown. */
    struct passphrase *wanted; /* where to keep the answer; NULL unless it is a passphrase */
    struct event *readable;    /* on the terminal, or the output of `helper` */
    struct termios settings;   /* of the terminal, to restore */
    pid_t helper;
    char answer[LONGEST_ANSWER + 1];
    size_t size;
};

/* Returns -1 if muster is in the background, where reading the terminal would stop it. */
static int open_terminal(void)
{
    int fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 || tcgetpgrp(fd) == getpgrp())
        return fd;
    close(fd);
    return -1;
}

static bool askpass_is(const char *setting)
{
    const char *value = getenv("SSH_ASKPASS_REQUIRE");

    return value && strcmp(value, setting) == 0;
}

static const char *helper_program(void)
{
    const char *program = getenv("SSH_ASKPASS");

    return program && *program && !askpass_is("never") ? program : NULL;
}

bool prompt_is_possible(void)
{
    int fd = open_terminal();

    if (fd >= 0)
        close(fd);
    return fd >= 0 || helper_program();
}

struct prompt *prompt_new(struct event_base *base, prompt_handler *handler, void *owner)
{
    return xmemdup(&(struct prompt){base, handler, .owner = owner}, sizeof(struct prompt));
}

/* Returns whether the helper, if there was one, succeeded. */
static bool close_question(struct prompt *prompt)
{
    int status = 0;

    if (prompt->helper)
        waitpid(prompt->helper, &status, 0);
    else
        tcsetattr(event_get_fd(prompt->readable), TCSANOW, &prompt->settings);
    prompt->helper = 0;
    watch_close(prompt->readable);
    prompt->readable = NULL;
    return status == 0;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct prompt *prompt = argument;
    ssize_t got = read(fd, prompt->answer + prompt->size, LONGEST_ANSWER - prompt->size);
    bool is_typed = prompt->helper == 0;

    (void)what;
    prompt->size += got > 0 ? (size_t)got : 0;
    if ((got < 0 && errno == EAGAIN) || (got > 0 && !(is_typed && strchr(prompt->answer, '\n'))))
        return;
    bool is_given = close_question(prompt) && (!is_typed || got > 0);
    prompt->answer[strcspn(prompt->answer, "\r\n")] = '\0';
    if (is_given && prompt->wanted)
        prompt->wanted->text = xstrdup(prompt->answer);
    prompt->handler(prompt->owner, is_given ? prompt->answer : NULL);
    explicit_bzero(prompt->answer, sizeof prompt->answer);
    prompt->size = 0;
}

/* Drops what was typed ahead, which was meant for something else. */
static void ask_terminal(struct prompt *prompt, int fd, const char *text, bool echoes)
{
    tcgetattr(fd, &prompt->settings);
    struct termios settings = prompt->settings;
    settings.c_lflag = (settings.c_lflag & ~(tcflag_t)ECHO) | ICANON | ECHONL | (echoes ? ECHO : 0);
    tcsetattr(fd, TCSAFLUSH, &settings);
    dprintf(fd, "\r\033[K%s", text);
}

/* Starts the SSH_ASKPASS program, and returns a pipe from its stdout, or -1. */
static int start_helper(struct prompt *prompt, char *text)
{
    char *argv[] = {(char *)helper_program(), text, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (argv[0] == NULL || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int problem = posix_spawnp(&prompt->helper, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (problem == 0)
        return ends[0];
    close(ends[0]);
    prompt->helper = 0;
    return -1;
}

/* The server writes some prompts, so control characters are removed from them. */
static char *format_question(const struct ask_message *question)
{
    char *text =
        xasprintf("muster: %s: %s", question->host ? question->host : "ssh", question->prompt);

    return scrub_controls(text, ' ', "\n");
}

/* Returns the key's entry. Its `text` is NULL if the user must be asked. */
static struct passphrase *find_passphrase(struct prompt *prompt, const struct ask_message *question)
{
    struct passphrase *known = table_get(&prompt->passphrases, question->prompt);

    if (known == NULL)
        table_put(&prompt->passphrases, question->prompt, known = xcalloc(1, sizeof *known));
    if (ints_set_has(&known->given, question->pid)) {
        free_secret(known->text);
        known->text = NULL;
        known->given.count = 0;
    }
    *APPEND(known->given.items, known->given.count) = question->pid;
    ints_make_set(&known->given);
    return known;
}

void prompt_ask(struct prompt *prompt, const struct ask_message *question)
{
    bool prefers_helper = helper_program() && (askpass_is("force") || askpass_is("prefer"));

    prompt->wanted =
        question->kind == QUESTION_PASSPHRASE ? find_passphrase(prompt, question) : NULL;
    if (prompt->wanted && prompt->wanted->text) {
        prompt->handler(prompt->owner, prompt->wanted->text);
        return;
    }
    CLEANUP_FREE char *text = format_question(question);
    int fd = prefers_helper ? -1 : open_terminal();
    if (fd >= 0)
        ask_terminal(prompt, fd, text, question->kind == QUESTION_CONFIRM);
    else
        fd = start_helper(prompt, text);
    if (fd < 0) {
        prompt->handler(prompt->owner, NULL);
        return;
    }
    prompt->readable = watch_readable(prompt->base, fd, on_readable, prompt);
}

static void free_passphrase(void *argument)
{
    CLEANUP_FREE struct passphrase *passphrase = argument;

    free_secret(passphrase->text);
    free(passphrase->given.items);
}

void prompt_free(struct prompt *prompt)
{
    if (prompt == NULL)
        return;
    if (prompt->helper)
        kill(prompt->helper, SIGKILL);
    if (prompt->readable)
        close_question(prompt);
    table_clear(&prompt->passphrases, free_passphrase);
    explicit_bzero(prompt, sizeof *prompt);
    free(prompt);
}
