#include "client/record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/run_spec.h"
#include "transport/protocol/fields.h"
#include "util/alloc.h"
#include "util/os/account.h"
#include "util/path.h"

#define START_FILE "start.json"
#define END_FILE "end.json"

enum {
    RECORD_VERSION = 1,
    END_ROOM = 4096, /* end.json starts as this many spaces, in case the disk fills up */
    TIME_SIZE = 32,
};

/* In the order of their making. The first three are those of struct record_files. */
enum record_file {
    FILE_RECEIPTS,
    FILE_STDOUT = STDOUT_FILENO,
    FILE_STDERR = STDERR_FILENO,
    FILE_END,
    FILE_START
};

static const char *const file_names[] = {RECEIPTS_NAME, "stdout", "stderr", END_FILE, START_FILE};

static const struct field start_fields[] = {
    FIELD(record_start, version, FIELD_INT, FIELD_ALWAYS),
    FIELD(record_start, id, FIELD_TEXT, 0),
    FIELD(record_start, host, FIELD_TEXT, 0),
    FIELD(record_start, pid, FIELD_INT, FIELD_ALWAYS),
    FIELD(record_start, time, FIELD_TEXT, 0),
    FIELD(record_start, cwd, FIELD_TEXT, 0),
    FIELD(record_start, cluster, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(record_start, argv, FIELD_STRV, FIELD_ALWAYS),
    {0},
};

static const struct field end_fields[] = {
    FIELD(record_end, time, FIELD_TEXT, 0),
    FIELD(record_end, status, FIELD_INT, FIELD_ALWAYS),
    FIELD(record_end, seconds, FIELD_INT, FIELD_ALWAYS),
    FIELD(record_end, problem, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

char *record_folder(const char *id)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (state && state[0] == '/')
        return xasprintf("%s/muster/runs/%s", state, id);
    if (home == NULL || home[0] != '/')
        home = account_own() ? account_own()->pw_dir : "";
    return xasprintf("%s/.local/state/muster/runs/%s", home, id);
}

static int open_file(const struct record *record, const char *name, int flags)
{
    CLEANUP_FREE char *path = path_from(record->folder, name);

    return open(path, flags | O_CLOEXEC, 0600);
}

static const char *format_now(char text[TIME_SIZE])
{
    strftime(text, TIME_SIZE, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return text;
}

static bool write_json(int fd, const struct field *fields, const void *value)
{
    json_t *object = must_have(json_object());

    codec_encode(fields, value, object);
    CLEANUP_FREE char *text = must_have(json_dumps(object, 0));
    bool is_written =
        lseek(fd, 0, SEEK_SET) == 0 && dprintf(fd, "%s\n", text) > 0 && fsync(fd) == 0;

    json_decref(object);
    return is_written;
}

static int refuse_folder(const char *folder, struct error *err)
{
    return fail(err, "cannot keep the run's output in %s: %m; set XDG_STATE_HOME to another place",
                folder);
}

int record_check_folder(struct error *err)
{
    CLEANUP_FREE char *folder = record_folder("");
    bool is_usable = path_make_folders(folder, 0700) == 0 && access(folder, W_OK | X_OK) == 0;

    return is_usable ? 0 : refuse_folder(folder, err);
}

int record_open_scratch(struct error *err)
{
    CLEANUP_FREE char *folder = record_folder("");
    int fd = path_open_scratch(folder);

    if (fd < 0)
        refuse_folder(folder, err);
    return fd;
}

static bool sync_folder(const struct record *record, const char *name)
{
    int fd = open_file(record, name, O_RDONLY);
    bool is_synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);

    close(fd);
    return is_synced;
}

/* start.json is created last, because readers ignore a folder without it. */
static bool create_files(const struct record *record, const struct record_start *start, int *fds)
{
    for (int i = 0; i < COUNT_OF(file_names); i++)
        if ((fds[i] =
                 open_file(record, file_names[i],
                           O_WRONLY | O_CREAT | O_EXCL | (i == FILE_RECEIPTS ? O_APPEND : 0))) < 0)
            return false;
    return fcntl(fds[FILE_END], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
           dprintf(fds[FILE_END], "%*s", END_ROOM, "") == END_ROOM &&
           write_json(fds[FILE_START], start_fields, start) && sync_folder(record, ".") &&
           sync_folder(record, "..");
}

static void remove_files(const struct record *record, const int *fds)
{
    for (int i = 0; i < COUNT_OF(file_names) && fds[i] >= 0; i++) {
        CLEANUP_FREE char *path = path_from(record->folder, file_names[i]);

        close(fds[i]);
        unlink(path);
    }
    rmdir(record->folder);
}

int record_create(struct record *record, struct record_start start, struct record_files *files,
                  struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "", now[TIME_SIZE];
    int fds[COUNT_OF(file_names)] = {-1, -1, -1, -1, -1};

    gethostname(host, sizeof host - 1);
    start.version = RECORD_VERSION;
    start.host = host;
    start.time = format_now(now);
    start.pid = getpid();
    *record = (struct record){.folder = record_folder(start.id), .lock = -1};
    if (mkdir(record->folder, 0700) < 0)
        return refuse_folder(record->folder, err);
    if (!create_files(record, &start, fds)) {
        refuse_folder(record->folder, err);
        remove_files(record, fds);
        return -1;
    }
    record->lock = fds[FILE_END];
    *files = (struct record_files){{fds[FILE_RECEIPTS], fds[FILE_STDOUT], fds[FILE_STDERR]}};
    close(fds[FILE_START]);
    return 0;
}

void record_finish(struct record *record, struct record_end end)
{
    char now[TIME_SIZE];

    end.time = format_now(now);
    write_json(record->lock, end_fields, &end); /* or else the run shows as lost */
}

void record_settle(struct record *record, int status)
{
    struct tm start = {0};
    bool has_start = strptime(record->start.time, "%Y-%m-%dT%TZ", &start);

    record->lock = open_file(record, END_FILE, O_WRONLY | O_TRUNC);
    record_finish(record, (struct record_end){
                              .status = status,
                              .seconds = has_start ? (int)MAX(0, time(NULL) - timegm(&start)) : 0});
}

int record_open_files(const struct record *record, struct record_files *files, struct error *err)
{
    for (int i = 0; i < COUNT_OF(files->fds); i++)
        if ((files->fds[i] = open_file(record, file_names[i], O_RDWR | O_CREAT | O_APPEND)) < 0)
            return fail(err, "cannot write %s/%s: %m", record->folder, file_names[i]);
    return 0;
}

/* Takes `fd`. */
static json_t *read_json(int fd)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    json_t *object = file ? json_loadf(file, 0, NULL) : NULL;

    if (file)
        fclose(file);
    return object;
}

void record_refresh(struct record *record)
{
    struct flock lock = {.l_type = F_RDLCK};
    int fd = open_file(record, END_FILE, O_RDONLY);
    struct error ignored;

    if (fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
        close(fd);
        record->state = RECORD_RUNNING;
        return;
    }
    json_t *end = read_json(fd);
    bool has_ended = end &&
                     codec_decode(end_fields, end, &record->end, &record->memory, &ignored) == 0 &&
                     record->end.status <= UINT8_MAX;

    record->state = has_ended ? RECORD_ENDED : RECORD_LOST;
    record->end = has_ended ? record->end : (struct record_end){0};
    json_decref(end);
}

int record_open(struct record *record, const char *id, struct error *err)
{
    *record = (struct record){.folder = record_folder(id), .lock = -1};
    int fd = open_file(record, START_FILE, O_RDONLY);

    if (fd < 0)
        return fail(err, "cannot read %s: %m", record->folder);
    json_t *start = read_json(fd);
    int result = 0;

    if (json_integer_value(json_object_get(start, "version")) > RECORD_VERSION)
        result = fail(err, "%s was written by a newer muster; use that one", record->folder);
    else if (!start ||
             codec_decode(start_fields, start, &record->start, &record->memory, err) < 0 ||
             !is_run_id(record->start.id))
        result = fail(err, "%s/" START_FILE " is damaged", record->folder);
    json_decref(start);
    record_refresh(record);
    errno = EINVAL;
    return result;
}

int record_open_output(const struct record *record, int stream, struct error *err)
{
    int fd = open_file(record, file_names[stream], O_RDONLY);

    return fd < 0 ? fail(err, "cannot read %s/%s: %m", record->folder, file_names[stream]) : fd;
}

void record_close(struct record *record)
{
    if (record->lock >= 0)
        close(record->lock);
    arena_free(record->memory);
    free(record->folder);
}

void record_list(struct strv *ids)
{
    CLEANUP_FREE char *folder = record_folder("");
    DIR *entries = opendir(folder);

    for (struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_run_id(entry->d_name))
            strv_add(ids, entry->d_name);
    if (entries)
        closedir(entries);
}
