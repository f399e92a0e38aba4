/* A manager that does what each line of its stdin says, and reports how that went:
 *
 *   start GROUP COUNT [KEY=VALUE...]   spawns COUNT workers, each of which does one task and stays.
 *                                      The key `program` names what they run; others are info keys.
 *   stop GROUP                         dismisses them
 *
 * GROUP is a number. Tasks are numbered in the order in which workers get them. */
#include "tests/mpi/common.h"

enum {
    MOST_GROUPS = 1000
};

struct dispatcher {
    char *program;
    MPI_Comm groups[MOST_GROUPS];
    int tasks;
};

/* Sleeps until the word is there, where a blocking call would spin on a shared core. */
static int receive(MPI_Comm from, int rank)
{
    int word;

    for (int arrived = 0; !arrived; usleep(5000))
        MPI_Iprobe(rank, 0, from, &arrived, MPI_STATUS_IGNORE);
    MPI_Recv(&word, 1, MPI_INT, rank, 0, from, MPI_STATUS_IGNORE);
    return word;
}

static void work(MPI_Comm manager, const char *group)
{
    int task = receive(manager, 0), square = task * task;

    report("done task=%d group=%s rank=%d", task, group, rank_in(MPI_COMM_WORLD));
    MPI_Send(&square, 1, MPI_INT, 0, 0, manager);
    receive(manager, 0);
    MPI_Comm_disconnect(&manager);
}

static void hand_out_tasks(struct dispatcher *self, MPI_Comm workers, int count)
{
    for (int i = 0; i < count; i++) {
        int task = ++self->tasks;

        MPI_Send(&task, 1, MPI_INT, i, 0, workers);
        require(receive(workers, i) == task * task, "a task's result");
    }
}

/* The rest of the line is strtok()'s. */
static void start(struct dispatcher *self, char *group)
{
    MPI_Comm *workers = &self->groups[number(group)];
    const char *program = self->program;
    int count = number(strtok(NULL, " \n"));
    MPI_Info info;

    MPI_Info_create(&info);
    for (char *value; (value = strtok(NULL, " \n"));) {
        const char *key = strsep(&value, "=");

        if (strcmp(key, "program") == 0)
            program = value;
        else
            MPI_Info_set(info, key, value);
    }
    int result = MPI_Comm_spawn(program, (char *[]){group, NULL}, count, info, 0, MPI_COMM_SELF,
                                workers, MPI_ERRCODES_IGNORE);

    MPI_Info_free(&info);
    if (result == MPI_SUCCESS)
        hand_out_tasks(self, *workers, count);
    else
        *workers = MPI_COMM_NULL;
    report("%s group=%s", result == MPI_SUCCESS ? "started" : "refused", group);
}

static void stop(MPI_Comm *workers)
{
    int count;

    MPI_Comm_remote_size(*workers, &count);
    for (int i = 0; i < count; i++)
        MPI_Send(&i, 1, MPI_INT, i, 0, *workers);
    MPI_Comm_disconnect(workers);
}

static void manage(char *program)
{
    struct dispatcher self = {.program = program};
    char line[PATH_MAX];

    for (int i = 0; i < MOST_GROUPS; i++)
        self.groups[i] = MPI_COMM_NULL;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    report("ready");
    while (fgets(line, sizeof line, stdin)) {
        const char *verb = strtok(line, " \n");
        char *group = strtok(NULL, " \n");

        require(group && number(group) < MOST_GROUPS, "a line's group");
        if (strcmp(verb, "start") == 0) {
            start(&self, group);
        } else {
            stop(&self.groups[number(group)]);
            report("stopped group=%s", group);
        }
    }
    for (int i = 0; i < MOST_GROUPS; i++)
        if (self.groups[i] != MPI_COMM_NULL)
            stop(&self.groups[i]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (parent_job() == MPI_COMM_NULL)
        manage(argv[0]);
    else
        work(parent_job(), argv[1]);
    MPI_Finalize();
    return 0;
}
