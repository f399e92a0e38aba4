#include "keeper/files/purge.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "ship/archive/places.h"
#include "transport/bootstrap/image_lock.h"
#include "util/alloc.h"
#include "util/path.h"

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define RANDOM_NAME HEX4 HEX4 HEX4 HEX4
#define COPY_NAME "muster-" HEX4 HEX4 "*" /* with a build's id */

enum {
    SECONDS_TO_LOCK = 2,   /* a keeper locks a directory right after making it */
    SECONDS_TO_ARRIVE = 60 /* a piece of muster's copy that has grown since is on its way */
};

struct sweep {
    struct purge_reply reply;
    long long bytes;
    char *installed;      /* what --daemon-path names; or NULL */
    struct strv occupied; /* the programs and current directories of the host's processes */
};

typedef void visitor(struct sweep *self, const char *path);

static bool is_own(const char *path, mode_t type)
{
    struct stat status;

    return lstat(path, &status) == 0 && status.st_uid == geteuid() &&
           (type == 0 || (status.st_mode & S_IFMT) == type);
}

static bool is_newer(const char *path, int seconds)
{
    struct stat status;

    return lstat(path, &status) == 0 && status.st_mtime > time(NULL) - seconds;
}

static bool has_entry(const char *folder, const char *pattern)
{
    CLEANUP_FREE char *whole = path_pattern_below(folder, pattern);
    CLEANUP(globfree) glob_t found = {0};

    return glob(whole, GLOB_NOSORT, NULL, &found) == 0;
}

/* Visits the user's own matches. `type` is as in st_mode, or 0 for any. */
static void each(struct sweep *self, const char *folder, const char *pattern, mode_t type,
                 visitor *visit)
{
    CLEANUP_FREE char *whole = path_pattern_below(folder, pattern);
    CLEANUP(globfree) glob_t found = {0};

    glob(whole, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (is_own(found.gl_pathv[i], type))
            visit(self, found.gl_pathv[i]);
}

static void spare(struct sweep *self, const char *path, enum spared_for reason)
{
    if (is_own(path, 0))
        *APPEND(self->reply.spared, self->reply.spared_count) =
            (struct spared_path){xstrdup(path), reason};
}

/* A file with several names counts when its last one goes. */
static long long bytes_below(const char *path)
{
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    long long bytes = 0;

    for (FTSENT *at; walk && (at = fts_read(walk));)
        if (at->fts_info == FTS_F && at->fts_statp->st_nlink == 1)
            bytes += at->fts_statp->st_blocks * S_BLKSIZE;
    if (walk)
        fts_close(walk);
    return bytes;
}

static void discard(struct sweep *self, const char *path)
{
    self->bytes += bytes_below(path);
    remove_tree(path);
    self->bytes -= bytes_below(path);
    spare(self, path, SPARED_FAILED);
}

static void spare_unknown(struct sweep *self, const char *path)
{
    for (int i = 0; i < self->reply.spared_count; i++)
        if (place_within(path, self->reply.spared[i].path))
            return;
    if (strcmp(basename(path), LOCK_FILE) != 0)
        spare(self, path, SPARED_UNKNOWN);
}

/* By a process that has outlived its run, as under --keep-detached. */
static bool is_occupied(const struct sweep *self, const char *path)
{
    CLEANUP_FREE char *real = realpath(path, NULL);

    for (int i = 0; real && i < self->occupied.count; i++)
        if (place_within(real, self->occupied.items[i]))
            return true;
    return false;
}

/* Takes the lock that a run would have on `fd`, which may be -1, or else spares `path`. */
static bool seize(struct sweep *self, const char *path, int fd)
{
    bool is_locked = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0;

    if (!is_locked)
        spare(self, path, errno == EWOULDBLOCK ? SPARED_IN_USE : SPARED_UNSURE);
    else if (is_occupied(self, path) ||
             (is_own(path, S_IFDIR) && !has_entry(path, "*") && is_newer(path, SECONDS_TO_LOCK)))
        spare(self, path, SPARED_IN_USE);
    else
        return true;
    return false;
}

static void spare_results(struct sweep *self, const char *path)
{
    if (rmdir(path) < 0)
        spare(self, path, SPARED_RESULTS);
}

/* A tree or a copy. It first gets another name, as a new run may take its own at any moment. */
static void purge_stored(struct sweep *self, const char *path)
{
    CLEANUP_FREE char *manifest = path_from(path, "manifest"),
                      *aside = xasprintf("%s.purged.%d", path, getpid());
    int fd = open(manifest, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    bool is_free = seize(self, path, fd), is_idle = is_free && cache_copy_is_idle(path);
    bool has_moved = is_idle && rename(path, aside) == 0;

    if (fd >= 0)
        close(fd); /* NFS would keep an open file, and so its folder */
    if (is_idle)
        discard(self, has_moved ? aside : path);
    else if (is_free)
        spare(self, path, SPARED_RESULTS);
}

static void purge_stored_folder(struct sweep *self, const char *folder)
{
    each(self, folder, "*", S_IFDIR, purge_stored);
    each(self, folder, DRAFT_STEM "*", S_IFREG, discard);
}

static void purge_objects(struct sweep *self, const char *folder)
{
    self->bytes += bytes_below(folder);
    remove_contents(folder); /* trees have links of their own */
    self->bytes -= bytes_below(folder);
}

static void purge_rescued(struct sweep *self, const char *folder)
{
    each(self, folder, "*", 0, spare_results);
}

static void remove_if_empty(struct sweep *self, const char *folder)
{
    if (rmdir(folder) < 0 && errno != ENOTEMPTY && errno != EEXIST && errno != EBUSY)
        spare(self, folder, SPARED_FAILED);
}

static void purge_version(struct sweep *self, const char *cache)
{
    int lock = open(cache, O_RDONLY | O_CLOEXEC);

    each(self, cache, "objects", S_IFDIR, purge_objects);
    each(self, cache, "trees", S_IFDIR, purge_stored_folder);
    each(self, cache, "copies", S_IFDIR, purge_stored_folder);
    each(self, cache, "kept", S_IFDIR, purge_rescued);
    each(self, cache, "spools", S_IFDIR, purge_rescued);
    each(self, cache, "hashes", 0, discard);
    each(self, cache, SIZE_FILE, S_IFREG, discard);
    each(self, cache, "probe.*", S_IFREG, discard);
    /* A keeper that ships has this lock. It takes `trees` for proof that `objects` is there. */
    if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
        each(self, cache, "[!o]*", S_IFDIR, remove_if_empty);
        if (!has_entry(cache, "trees"))
            each(self, cache, "objects", S_IFDIR, remove_if_empty);
        remove_if_empty(self, cache);
    } else if (!has_entry(cache, "trees/*")) {
        spare(self, cache, SPARED_IN_USE);
    }
    if (lock >= 0)
        close(lock);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;

    return other && stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Older releases take no lock, but the kernel tells of a program that runs on this host. */
static bool is_running(const char *path)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == ETXTBSY;
}

static void purge_binary(struct sweep *self, const char *path)
{
    if (is_same_file(path, self->installed))
        spare(self, path, SPARED_INSTALLED);
    else if (image_is_locked(path) ||
             (!is_same_file(path, program_invocation_name) && is_running(path)))
        spare(self, path, SPARED_IN_USE);
    else
        discard(self, path);
}

static void purge_libraries(struct sweep *self, const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path);

    if (has_entry(folder, basename(path) + strlen("libs-")))
        spare(self, path, SPARED_IN_USE);
    else
        discard(self, path);
}

static void purge_piece(struct sweep *self, const char *path)
{
    if (is_newer(path, SECONDS_TO_ARRIVE))
        spare(self, path, SPARED_IN_USE);
    else
        discard(self, path);
}

/* Of the hosts that share a cache, one purges it. The others would mistake its locks for a run's.
 * If the disk is too full for the lock's file, all do. */
static void purge_cache(struct sweep *self, const char *folder)
{
    CLEANUP_FREE char *path = path_from(folder, LOCK_FILE);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct flock turn = {.l_type = F_WRLCK, .l_len = 1}, whole = {.l_type = F_WRLCK};

    if (fcntl(fd, F_OFD_SETLK, &turn) < 0 && errno == EAGAIN) {
        close(fd);
        return;
    }
    if (starts_with(basename(folder), "muster-ship")) {
        each(self, folder, CACHE_VERSION, S_IFDIR, purge_version);
    } else {
        each(self, folder, COPY_NAME, S_IFREG, purge_binary);
        each(self, folder, "libs-" COPY_NAME, S_IFDIR, purge_libraries);
        each(self, folder, "part-??????", S_IFREG, purge_piece);
        each(self, folder, "part-??????.d", S_IFDIR, purge_piece);
    }
    each(self, folder, "*", 0, spare_unknown);
    if (fd >= 0 && (fcntl(fd, F_OFD_SETLK, &whole) == 0 || errno != EAGAIN))
        unlink(path);
    if (fd >= 0)
        close(fd);
    remove_if_empty(self, folder);
}

/* On NFS, a lock on a directory holds only on its own host. */
static void purge_run_folder(struct sweep *self, const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    /* A run's lock is shared, so this waits only for another host's purge. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        flock(fd, LOCK_SH);
    if (is_on_nfs(path))
        spare(self, path, SPARED_UNSURE);
    else if (seize(self, path, fd))
        (starts_with(strrchr(path, '/'), WORK_STEM) ? spare_results : discard)(self, path);
    if (fd >= 0)
        close(fd);
}

static void purge_cluster(struct sweep *self, const char *log)
{
    CLEANUP_FREE char *socket = xasprintf("%.*s.sock", (int)(strlen(log) - strlen(".log")), log);
    int fd = open(log, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);

    if (seize(self, log, fd)) {
        unlink(socket);
        discard(self, log);
    }
    if (fd >= 0)
        close(fd);
}

static void purge_clusters(struct sweep *self, const char *folder)
{
    each(self, folder, "*.log", S_IFREG, purge_cluster);
    remove_if_empty(self, folder);
}

static void purge_shared_folder(struct sweep *self, const char *folder)
{
    CLEANUP_FREE char *binaries = xasprintf("muster-cache-%u", geteuid()),
                      *shipped = xasprintf("muster-ship-%u", geteuid()),
                      *clusters = xasprintf("muster-clusters-%u", geteuid());

    each(self, folder, "muster." RANDOM_NAME, S_IFDIR, purge_run_folder);
    each(self, folder, "muster-work." RANDOM_NAME, S_IFDIR, purge_run_folder);
    each(self, folder, shipped, S_IFDIR, purge_cache);
    each(self, folder, binaries, S_IFDIR, purge_cache);
    each(self, folder, clusters, S_IFDIR, purge_clusters);
}

static void add_folder(struct strv *folders, const char *folder)
{
    if (folder && folder[0] == '/')
        strv_add_once(folders, folder);
}

/* A variable may be the login's, or the user's on the head, and may have been unset before. */
static void each_at_home(struct sweep *self, const struct local_run *run, const char *variable,
                         const char *usual, const char *name, visitor *visit)
{
    CLEANUP(strv_clear) struct strv folders = {0};
    CLEANUP_FREE char *at_home = getenv("HOME") ? path_from(getenv("HOME"), usual) : NULL;

    add_folder(&folders, at_home);
    add_folder(&folders, getenv(variable));
    add_folder(&folders, env_get(&run->spec->env, variable));
    for (int i = 0; i < folders.count; i++)
        each(self, folders.items[i], name, S_IFDIR, visit);
}

static void note_records(struct sweep *self, const char *folder)
{
    if (has_entry(folder, "*"))
        spare(self, folder, SPARED_RECORDS);
}

static void list_occupied(struct strv *paths)
{
    CLEANUP(globfree) glob_t links = {0};

    glob("/proc/[0-9]*/{cwd,exe}", GLOB_BRACE | GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[PATH_MAX] = "";

        if (readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 && strstr(target, "/muster"))
            strv_add_once(paths, target);
    }
}

void purge_answer(struct local_run *run, const struct message *request)
{
    const char *usual[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    const char *installed = request->purge.daemon_path;
    CLEANUP(strv_clear) struct strv folders = {0};
    struct message reply = message_reply(MSG_PURGE, request->id);
    struct sweep self = {.installed = installed && starts_with(installed, "~/") && getenv("HOME")
                                          ? path_from(getenv("HOME"), installed + 2)
                                          : xstrdup(installed)};

    list_occupied(&self.occupied);
    strv_add_all(&folders, &request->purge.folders);
    for (int i = 0; i < COUNT_OF(usual); i++)
        add_folder(&folders, usual[i]);
    for (int i = 0; i < folders.count; i++)
        purge_shared_folder(&self, folders.items[i]);
    each_at_home(&self, run, "XDG_STATE_HOME", ".local/state", "muster/runs", note_records);
    each_at_home(&self, run, "XDG_CACHE_HOME", ".cache", "muster-ship", purge_cache);
    each_at_home(&self, run, "XDG_CACHE_HOME", ".cache", "muster", purge_cache);
    reply.purged = self.reply;
    reply.purged.freed_kib = (int)MIN(MAX(self.bytes >> 10, 0), INT_MAX);
    uplink_send(run->uplink, &reply);
    for (int i = 0; i < self.reply.spared_count; i++)
        free((char *)self.reply.spared[i].path);
    free(self.reply.spared);
    free(self.installed);
    strv_clear(&self.occupied);
}
