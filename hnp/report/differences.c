#include "hnp/report/differences.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/report/groups.h"
#include "util/alloc.h"
#include "util/table.h"

/* What a host found for a subject. */
struct file_variant {
    const struct host *host;
    bool is_reference;
    const char *path, *digest;
};

/* A program as the user named it, or the MPI library of one. */
struct subject {
    const char *program;
    bool is_mpi_library;
    struct file_variant *copies;
    int count;
};

static struct subject *find_subject(struct differences *differences,
                                    const struct checked_file *file)
{
    for (int i = 0; i < differences->count; i++)
        if (differences->subjects[i].is_mpi_library == file->is_mpi_library &&
            strcmp(differences->subjects[i].program, file->program) == 0)
            return &differences->subjects[i];
    struct subject *subject = APPEND(differences->subjects, differences->count);
    *subject = (struct subject){file->program, .is_mpi_library = file->is_mpi_library};
    return subject;
}

void differences_note(struct differences *differences, const struct host *host, bool is_reference,
                      const struct check_reply *checked)
{
    for (int i = 0; i < checked->file_count; i++) {
        const struct checked_file *file = &checked->files[i];

        if (is_reference && file->is_mpi_library)
            continue;
        struct subject *subject = find_subject(differences, file);
        *APPEND(subject->copies, subject->count) =
            (struct file_variant){host, is_reference, file->path, file->digest};
    }
}

/* Files at the same path may differ between architectures, and between the head and the hosts. */
static bool differ(const struct file_variant *a, const struct file_variant *b)
{
    return strcmp(a->digest, b->digest) != 0 &&
           (strcmp(a->path, b->path) != 0 ||
            (!a->is_reference && !b->is_reference &&
             strcmp(a->host->architecture, b->host->architecture) == 0));
}

static bool any_differ(const struct subject *subject)
{
    struct table first_of_architecture = {0};
    bool found = false;

    for (struct file_variant *copy = subject->copies; copy < subject->copies + subject->count;
         copy++) {
        const struct file_variant *peer =
            table_get(&first_of_architecture, copy->host->architecture);

        found |= differ(copy, subject->copies) || (peer && differ(copy, peer));
        if (peer == NULL)
            table_put(&first_of_architecture, copy->host->architecture, copy);
    }
    table_clear(&first_of_architecture, NULL);
    return found;
}

static void print_subject(FILE *out, const struct subject *subject)
{
    bool is_program = !subject->is_mpi_library;
    CLEANUP(groups_clear) struct groups groups = {0};

    fprintf(out, "%s%s is not the same file everywhere; %s:\n",
            is_program ? "" : "the MPI library of ", subject->program,
            is_program ? "install one copy, with any virtual environment, at one path on all hosts"
                       : "install one version on all hosts, or choose it with --prefix");
    for (int i = 0; i < subject->count; i++) {
        const struct file_variant *copy = &subject->copies[i];
        char *text = xasprintf("%s (%s)%s", copy->path, copy->digest,
                               copy->is_reference ? ", which your shell runs" : "");

        group_take(&groups, text, copy->host->name);
    }
    groups_print(out, "  ", &groups);
}

bool differences_print(FILE *out, struct differences *differences)
{
    bool any = false;

    for (int i = 0; i < differences->count; i++) {
        if (any_differ(&differences->subjects[i])) {
            print_subject(out, &differences->subjects[i]);
            any = true;
        }
        free(differences->subjects[i].copies);
    }
    free(differences->subjects);
    return any;
}
