/* spawner STEP...: spawns once for each STEP, always with the same info object, and reports how it
 * went. A STEP is words joined by spaces. Any word but these is an info key and its value:
 *
 *   n=COUNT        how many children (default 1)
 *   program=PATH   what they run (default: this program, which reports where it is)
 *   times=COUNT    repeat the step
 *   stay=1         the children live until the last step is done
 *   fail=CODE      the children exit with CODE after MPI_Finalize
 *   await=FILE     first report "waiting", and wait for FILE
 *   run=PROGRAM    first run it
 *   cd=DIRECTORY   first go there, making it if need be
 *   arg=WORD       the children report it, and the first word of the file that it names
 *   write=FILE     the children write their host's name there
 *   then=STEP      each child takes that step, whose words are joined by commas
 *
 * In a value, "@" stands for the parent's directory at its start, "%" for its $PWD, and "^" for the
 * directory of its program.
 */
#include <libgen.h>
#include <sched.h>
#include <sys/stat.h>

#include "tests/mpi/common.h"

struct step {
    char *program, *fail, *await, *arg, *write, *then;
    int count, times;
    bool stay;
};

static void describe_cpus(char *text, size_t size)
{
    cpu_set_t cpus;
    size_t used = 0;

    require(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "sched_getaffinity");
    for (int cpu = 0; cpu < CPU_SETSIZE && used < size; cpu++) {
        if (CPU_ISSET(cpu, &cpus))
            used += snprintf(text + used, size - used, used > 0 ? ",%d" : "%d", cpu);
    }
}

static void introduce(const char *what, int step)
{
    char cwd[PATH_MAX], cpus[PATH_MAX / 2];
    const char *colour = getenv("COLOUR");

    require(getcwd(cwd, sizeof cwd) != NULL, "getcwd");
    describe_cpus(cpus, sizeof cpus);
    report("%s step=%d rank=%d size=%d cwd=%s colour=%s cpus=%s", what, step,
           rank_in(MPI_COMM_WORLD), size_of(MPI_COMM_WORLD), cwd, colour ? colour : "none", cpus);
}

/* Sleeps until the parent has a word, where a blocking call would spin on a shared core. */
static void await_dismissal(MPI_Comm parent)
{
    for (int arrived = 0; !arrived; usleep(2000))
        MPI_Iprobe(0, 0, parent, &arrived, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&parent);
}

/* Returns when the children have done their work. MPICH's disconnect does not wait for that. */
static void dismiss(MPI_Comm children)
{
    int count;

    MPI_Comm_remote_size(children, &count);
    for (int child = 0; child < count && rank_in(children) == 0; child++)
        MPI_Ssend(NULL, 0, MPI_INT, child, 0, children);
    MPI_Comm_disconnect(&children);
}

static void clear_info(MPI_Info info)
{
    char key[MPI_MAX_INFO_KEY + 1];
    int count;

    for (MPI_Info_get_nkeys(info, &count); count > 0; count--) {
        MPI_Info_get_nthkey(info, 0, key);
        MPI_Info_delete(info, key);
    }
}

/* The result is never freed. */
static char *expand(char *value)
{
    static char start[PATH_MAX];
    char *sign = strpbrk(value, "@%^"), *whole = value;

    require(start[0] || getcwd(start, sizeof start) != NULL, "getcwd");
    if (sign != NULL) {
        const char *place = *sign == '@'   ? start
                            : *sign == '%' ? getenv("PWD")
                                           : dirname(realpath("/proc/self/exe", NULL));

        require(asprintf(&whole, "%.*s%s%s", (int)(sign - value), value, place, sign + 1) > 0,
                "asprintf");
    }
    return whole;
}

static void read_step(char *text, struct step *step, MPI_Info info)
{
    clear_info(info);
    for (char *value = strtok(text, " "); value != NULL; value = strtok(NULL, " ")) {
        const char *key = strsep(&value, "=");

        require(value != NULL, "a word without =");
        value = strcmp(key, "then") == 0 ? value : expand(value);
        if (strcmp(key, "run") == 0)
            require(system(value) == 0, "run");
        else if (strcmp(key, "cd") == 0)
            require(chdir(value) == 0 || (mkdir(value, 0777) == 0 && chdir(value) == 0), "cd");
        else if (strcmp(key, "arg") == 0)
            step->arg = value;
        else if (strcmp(key, "write") == 0)
            step->write = value;
        else if (strcmp(key, "then") == 0)
            step->then = value;
        else if (strcmp(key, "n") == 0)
            step->count = number(value);
        else if (strcmp(key, "program") == 0)
            step->program = value;
        else if (strcmp(key, "times") == 0)
            step->times = number(value);
        else if (strcmp(key, "stay") == 0)
            step->stay = true;
        else if (strcmp(key, "fail") == 0)
            step->fail = value;
        else if (strcmp(key, "await") == 0)
            step->await = value;
        else
            MPI_Info_set(info, key, value);
    }
}

/* Returns the children that stay, or MPI_COMM_NULL. */
static MPI_Comm take_step(int index, const struct step *step, MPI_Info info)
{
    char name[16], *args[] = {name, step->fail, step->arg, step->write, step->then, NULL};
    MPI_Comm children = MPI_COMM_NULL;

    snprintf(name, sizeof name, "%d", index);
    if (step->await != NULL) {
        report("waiting step=%d", index);
        await_file(step->await);
    }
    for (int i = 0; i < step->times; i++) {
        int result = MPI_Comm_spawn(step->program, args, step->count, info, 0, MPI_COMM_WORLD,
                                    &children, MPI_ERRCODES_IGNORE);
        report("%s step=%d", result == MPI_SUCCESS ? "spawned" : "refused", index);
        if (result != MPI_SUCCESS)
            return MPI_COMM_NULL;
        if (!step->stay)
            dismiss(children);
    }
    return step->stay ? children : MPI_COMM_NULL;
}

static void be_parent(int argc, char **argv)
{
    MPI_Comm staying[argc];
    MPI_Info info;

    introduce("parent", 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    for (int i = 1; i < argc; i++) {
        struct step step = {.program = argv[0],
                            .count = 1,
                            .times = 1,
                            .fail = "0",
                            .arg = "-",
                            .write = "-",
                            .then = "-"};

        read_step(argv[i], &step, info);
        staying[i] = take_step(i, &step, info);
    }
    MPI_Info_free(&info);
    for (int i = 1; i < argc; i++) {
        if (staying[i] != MPI_COMM_NULL)
            dismiss(staying[i]);
    }
}

static void be_child(char **argv)
{
    char *arg = argv[3], *write = argv[4], *then = argv[5], word[64] = "none";
    FILE *file;

    introduce("child", number(argv[1]));
    if (strcmp(arg, "-") != 0) {
        if ((file = fopen(strchrnul(arg, '/'), "r")) != NULL)
            require(fscanf(file, "%63s", word) == 1 && fclose(file) == 0, "arg");
        report("given step=%s arg=%s holds=%s", argv[1], arg, word);
    }
    if (strcmp(write, "-") != 0) {
        gethostname(word, sizeof word);
        require((file = fopen(write, "w")) && fputs(word, file) >= 0 && fclose(file) == 0, "write");
    }
    if (strcmp(then, "-") != 0) {
        for (char *comma; (comma = strchr(then, ','));)
            *comma = ' ';
        be_parent(2, (char *[]){argv[0], then});
    }
}

int main(int argc, char **argv)
{
    int status = 0;

    MPI_Init(&argc, &argv);
    if (parent_job() == MPI_COMM_NULL) {
        be_parent(argc, argv);
    } else {
        be_child(argv);
        await_dismissal(parent_job());
        status = number(argv[2]);
    }
    MPI_Finalize();
    return status;
}
