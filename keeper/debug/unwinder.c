#include "keeper/debug/unwinder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "keeper/debug/python.h"
#include "keeper/debug/symbols.h"
#include "keeper/os/processes.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/libraries.h"

enum {
    MOST_FRAMES = 1024
};

struct call_chain {
    Dwarf_Addr *items;
    int count;
};

/* One rank, as libdw's callbacks get it. */
struct unwinding {
    const struct libdw *dw;
    const struct sampled_rank *rank;
    Dwfl *dwfl;
    struct call_chain *stacks; /* by thread */
    int thread;                /* that is being unwound */
};

/* Uses this process's vDSO: it equals the rank's, and reading that needs the right to trace it. */
static Elf *own_vdso(const struct libdw *dw, Dwfl_Module *module)
{
    const void *image =
        (const void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    Dwarf_Addr start, end;

    dw->dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
    return image ? dw->elf_memory(xmemdup(image, end - start), end - start) : NULL;
}

/* A program that was rebuilt meanwhile can still be opened through its process. */
static int find_elf(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf)
{
    const struct unwinding *subject = *data;
    CLEANUP_FREE char *program = process_program(subject->rank->pid);
    bool is_program = program && strcmp(program, name) == 0;
    char link[32];

    if (name[0] == '[') {
        *elf = own_vdso(subject->dw, module);
        return -1;
    }
    if (!is_program)
        return subject->dw->dwfl_linux_proc_find_elf(module, data, name, base, file, elf);
    snprintf(link, sizeof link, "/proc/%d/exe", subject->rank->pid);
    *file = xstrdup(name);
    return open(link, O_RDONLY | O_CLOEXEC);
}

/* Skips glibc's debug information: it takes longer to decompress than all the rest, and the report
 * hides its frames anyway. */
static int find_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                          const char *file, const char *link, GElf_Word sum, char **found)
{
    const struct unwinding *subject = *data;

    if (library_is_glibc(basename(name)))
        return -1;
    return subject->dw->dwfl_standard_find_debuginfo(module, data, name, base, file, link, sum,
                                                     found);
}

static int adopt_module(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr start,
                        void *subject)
{
    (void)module, (void)name, (void)start;
    *data = subject;
    return DWARF_CB_OK;
}

/* Gives the one thread that is being unwound. */
static pid_t next_thread(Dwfl *dwfl, void *argument, void **thread)
{
    const struct unwinding *subject = argument;
    bool is_first = *thread == NULL;

    (void)dwfl;
    *thread = argument;
    return is_first ? subject->rank->threads[subject->thread].id : 0;
}

/* Takes the signature off a return address, which libdw would take for a part of the address.
 * No other address has those bits set, and they are the same in all of a host's processes. */
static Dwarf_Word strip_pointer_signature(Dwarf_Word word)
{
#if defined(__aarch64__)
    register Dwarf_Word link __asm__("x30") = word;

    __asm__("hint #7" : "+r"(link)); /* XPACLRI, or nothing on a CPU without signatures */
    word = link;
#endif
    return word;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *argument)
{
    const struct unwinding *subject = argument;

    (void)dwfl;
    if (pread(subject->rank->memory, word, sizeof *word, (off_t)address) != sizeof *word)
        return false;
    *word = strip_pointer_signature(*word);
    return true;
}

/* In the order of their DWARF numbers. */
static bool set_registers(Dwfl_Thread *thread, void *argument)
{
    const struct unwinding *subject = argument;
    const void *saved = &subject->rank->threads[subject->thread].registers;
#if defined(__x86_64__)
    const struct user_regs_struct *r = saved;
    Dwarf_Word values[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
                           r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};

    return subject->dw->dwfl_thread_state_registers(thread, 0, COUNT_OF(values), values);
#elif defined(__aarch64__)
    Dwarf_Word values[33]; /* x0 to x30, sp, pc */

    memcpy(values, saved, sizeof values);
    values[30] = strip_pointer_signature(values[30]);
    subject->dw->dwfl_thread_state_register_pc(thread, values[32]);
    return subject->dw->dwfl_thread_state_registers(thread, 0, 32, values);
#else
    (void)thread, (void)saved;
    return false;
#endif
}

static int take_frame(Dwfl_Frame *frame, void *argument)
{
    struct unwinding *subject = argument;
    struct call_chain *stack = &subject->stacks[subject->thread];
    Dwarf_Addr address;
    bool is_exact;

    if (stack->count == MOST_FRAMES || !subject->dw->dwfl_frame_pc(frame, &address, &is_exact))
        return DWARF_CB_ABORT;
    *APPEND(stack->items, stack->count) =
        address - !is_exact; /* a return address is past its call */
    return DWARF_CB_OK;
}

static void unwind(struct unwinding *subject)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_debuginfo};
    static const Dwfl_Thread_Callbacks state = {.next_thread = next_thread,
                                                .memory_read = read_word,
                                                .set_initial_registers = set_registers};
    const struct libdw *dw = subject->dw;
    const struct sampled_rank *rank = subject->rank;

    subject->stacks = xcalloc((size_t)rank->thread_count, sizeof *subject->stacks);
    subject->dwfl = must_have(dw->dwfl_begin(&files));
    dw->dwfl_linux_proc_report(subject->dwfl, rank->pid);
    dw->dwfl_report_end(subject->dwfl, NULL, NULL);
    dw->dwfl_getmodules(subject->dwfl, adopt_module, subject, 0);
    if (!dw->dwfl_attach_state(subject->dwfl, NULL, rank->pid, &state, subject))
        return;
    for (; subject->thread < rank->thread_count; subject->thread++)
        if (rank->threads[subject->thread].problem == NULL)
            dw->dwfl_getthread_frames(subject->dwfl, rank->threads[subject->thread].id, take_frame,
                                      subject);
}

static void describe(const struct unwinding *subject, struct symbols *symbols)
{
    const struct sampled_rank *rank = subject->rank;
    struct stack_thread *threads = xcalloc((size_t)rank->thread_count, sizeof *threads);

    symbols->rank = rank->pid;
    for (int i = 0; i < rank->thread_count; i++) {
        const struct call_chain *stack = &subject->stacks[i];

        threads[i].id = rank->threads[i].id;
        threads[i].name = xstrdup(file_read_kernel("/proc/%d/comm", threads[i].id).text);
        threads[i].problem = rank->threads[i].problem;
        if (stack->count == 0 && threads[i].problem == NULL)
            threads[i].problem = "its stack cannot be unwound";
        for (int depth = 0; depth < stack->count; depth++)
            symbols_add_frames(symbols, subject->dwfl, stack->items[depth], &threads[i].frames);
    }
    *APPEND(symbols->stacks->processes, symbols->stacks->process_count) = (struct stack_process){
        rank->who.job, rank->who.rank,     rank->pid, process_program(rank->pid),
        threads,       rank->thread_count, {0}};
}

static void take_stacks(const struct libdw *dw, const struct sample *sample, struct stacks *stacks,
                        int out)
{
    struct unwinding *subjects = xcalloc((size_t)sample->count, sizeof *subjects);
    struct symbols symbols = {.dw = dw, .stacks = stacks};
    double deadline = clock_seconds() + UNWINDER_SECONDS / 2.0;

    for (int i = 0; i < sample->count; i++) {
        subjects[i] = (struct unwinding){.dw = dw, .rank = &sample->ranks[i]};
        unwind(&subjects[i]);
    }
    dprintf(out, "\n");
    for (int i = 0; i < sample->count; i++)
        describe(&subjects[i], &symbols);
    python_add_frames(stacks, deadline);
}

_Noreturn void unwinder_main(const struct sample *sample, const struct message *request,
                             const char *path, int out)
{
    struct message reply = message_reply(MSG_STACKS, request->id);
    struct libdw dw;
    struct error err;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    unsetenv("DEBUGINFOD_URLS"); /* no download while the ranks stand still */
    if (path)
        setenv("PATH", path, true);
    if (libdw_load(&dw, request, &err) == 0) {
        take_stacks(&dw, sample, &reply.stacks, out);
    } else {
        reply.status = REPLY_NOT_FOUND;
        reply.problem = err.text;
    }
    _exit(dprintf(out, "%s", message_to_frame(&reply, 0, &(struct frame){0})) < 0);
}
