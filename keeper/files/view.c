#include "keeper/files/view.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/namespace.h"
#include "util/path.h"

bool view_enter(struct local_run *run)
{
    run->has_own_mounts = run->has_own_mounts || namespace_enter();
    return run->has_own_mounts;
}

static int show_member(const char *from, const char *to)
{
    char target[PATH_MAX] = "";
    struct stat status;

    if (readlink(from, target, sizeof target - 1) > 0)
        return symlink(target, to);
    if (lstat(from, &status) < 0)
        return errno == ENOENT ? 0 : -1;
    if ((S_ISDIR(status.st_mode) ? mkdir(to, S_IRWXU) : mknod(to, S_IFREG | S_IRUSR, 0)) < 0)
        return -1;
    return namespace_bind(from, to);
}

static int show_members(const char *folder, const char *stage)
{
    DIR *members = opendir(folder);
    int result = members ? 0 : -1;

    for (struct dirent *member; result == 0 && (member = readdir(members));) {
        CLEANUP_FREE char *from = path_from(folder, member->d_name),
                          *to = path_from(stage, member->d_name);

        if (strcmp(member->d_name, ".") != 0 && strcmp(member->d_name, "..") != 0)
            result = show_member(from, to);
    }
    if (members)
        closedir(members);
    return result;
}

/* For a path that this user cannot make, as in /home or /: covers the last directory that exists
 * with a read-only likeness that also has the path. */
static int add_to_likeness(const char *path, const char *stage)
{
    CLEANUP_FREE char *existing = mount_point_existing_part(path), *real = realpath(existing, NULL);
    CLEANUP_FREE char *added = xasprintf("%s/%s", stage, path + strlen(existing));
    struct statfs system;

    if (real == NULL || statfs(real, &system) < 0 || system.f_type == AUTOFS_SUPER_MAGIC ||
        mount("muster", stage, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return -1;
    if (mount(NULL, stage, NULL, MS_UNBINDABLE, NULL) == 0 && show_members(real, stage) == 0 &&
        path_make_folders(added, ACCESSPERMS) == 0 && namespace_make_read_only(stage) == 0 &&
        mount(NULL, stage, NULL, MS_PRIVATE, NULL) == 0 &&
        (strcmp(real, "/") == 0 ? namespace_change_root(stage)
                                : mount(stage, real, NULL, MS_MOVE, NULL)) == 0)
        return 0;
    umount2(stage, MNT_DETACH);
    return -1;
}

static bool holds(const char *path, const char *other)
{
    CLEANUP_FREE char *real = realpath(path, NULL), *inner = other ? realpath(other, NULL) : NULL;

    return real && inner && place_within(real, inner);
}

static bool would_hide_own_files(const struct local_run *run, const char *path, const char *folder)
{
    bool hides =
        holds(path, folder) || holds(path, run->files->folder) || holds(path, getenv("HOME"));

    for (const char *root = NULL; !hides && (root = run_files_next_tree(run->files, root));)
        hides = holds(path, root);
    return hides;
}

static bool is_same_folder(const char *one, const char *other)
{
    struct stat a, b;

    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool show_at(struct local_run *run, struct mount_point *point, const char *path,
                    const char *folder, const char *stage)
{
    if (is_same_folder(path, folder))
        return true;
    if (would_hide_own_files(run, path, folder) || !view_enter(run))
        return false;
    return (mount_point_make(point, path) == 0 || add_to_likeness(path, stage) == 0) &&
           namespace_bind(folder, path) == 0;
}

void view_show(struct local_run *run, const char *folder, const char *stage)
{
    struct directory_paths *paths = &run->directory;
    struct mount_point *points = run_files_use_mount_points(run->files);
    /* The folders above it that the host lacks are the copy's too, so that nothing lands in
     * between. */
    bool takes_parents = paths->is_copy && strcmp(paths->home, paths->spelled) == 0;
    CLEANUP_FREE char *top =
        takes_parents ? mount_point_lacking_part(paths->home) : xstrdup(paths->home);
    CLEANUP_FREE char *source = xasprintf("%s%s", paths->root, top);

    paths->is_moved = paths->is_partial || !show_at(run, &points[1], top, source, stage) ||
                      !show_at(run, &points[2], paths->spelled, folder, stage);
    paths->path = xstrdup(paths->is_moved ? folder : paths->spelled);
}

void view_hide(struct local_run *run)
{
    for (int i = FIRST_PLACE_MOUNT - 1; run->has_own_mounts && i >= 0; i--) {
        const char *mark = run->files->mount_points[i].mark;
        CLEANUP_FREE char *path = mark[0] ? path_folder(mark) : NULL;

        if (path)
            umount2(path, MNT_DETACH);
    }
}

static struct mount_point *find_unused(struct run_files *files)
{
    for (int i = FIRST_PLACE_MOUNT; i < COUNT_OF(files->mount_points); i++)
        if (files->mount_points[i].mark[0] == '\0')
            return &run_files_use_mount_points(files)[i];
    return NULL;
}

/* Around the user's directory the ranks see its copy, where a mark would pass for a result. */
static void make_within_copy(const struct directory_paths *paths, const char *path)
{
    CLEANUP_FREE char *existing = mount_point_existing_part(path);
    CLEANUP_FREE char *in_copy = paths->is_copy ? xasprintf("%s%s", paths->root, existing) : NULL;

    if (in_copy && is_same_folder(existing, in_copy))
        path_make_folders(path, S_IRWXU);
}

static bool show_folder(struct local_run *run, const char *folder, const char *path)
{
    struct mount_point *point = find_unused(run->files);
    CLEANUP_FREE char *stage = path_from(run->files->temporary.path, "stage");
    struct error ignored;

    if (point == NULL || holds(path, run->directory.path) || !view_enter(run) ||
        run_files_make(&run->files->temporary, &ignored) < 0 ||
        path_make_folders(stage, S_IRWXU) < 0)
        return false;
    make_within_copy(&run->directory, path);
    return show_at(run, point, path, folder, stage);
}

/* A file needs one to be mounted on. Failing that, its folder is shown if the host lacks it. */
bool view_show_place(struct local_run *run, const char *root, const char *place, bool may_hide)
{
    CLEANUP_FREE char *source = xasprintf("%s%s", root, place);
    struct stat status;

    if (is_same_folder(source, place) ||
        (place_within_any(&run->shown, place) && access(place, F_OK) == 0))
        return true;
    if (stat(source, &status) < 0)
        return false;
    bool is_folder = S_ISDIR(status.st_mode);
    bool is_taken = is_folder ? mount_point_has_files(place) : access(place, F_OK) == 0;
    CLEANUP_FREE char *path = is_folder || is_taken ? xstrdup(place) : path_folder(place);
    CLEANUP_FREE char *shown = xasprintf("%s%s", root, path);

    if (is_taken ? !may_hide || place_within("/usr", place) : !is_folder && access(path, F_OK) == 0)
        return false;
    if (is_taken && !is_folder ? !view_enter(run) || namespace_bind(source, place) < 0
                               : !show_folder(run, shown, path))
        return false;
    strv_add(&run->shown, path);
    return true;
}

void view_hide_places(struct local_run *run)
{
    for (int i = run->shown.count - 1; i >= 0; i--)
        umount2(run->shown.items[i], MNT_DETACH);
    strv_clear(&run->shown);
}

/* Modes do not bind root, for whom a namespace has no side effects. */
void view_protect(struct local_run *run, const char *folder)
{
    if (geteuid() == 0 && access(folder, W_OK) == 0 && view_enter(run) &&
        namespace_bind(folder, folder) == 0)
        namespace_make_read_only(folder);
}
