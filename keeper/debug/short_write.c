#include "keeper/debug/short_write.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "keeper/debug/restart.h"

/* Places in elf_gregset_t, and the size of the instruction that makes a call. */
#if defined(__x86_64__)
#include <sys/reg.h>
enum {
    AT_NUMBER = RAX,
    AT_FD = RDI,
    AT_BYTES = RSI,
    AT_SIZE = RDX,
    AT_RESULT = RAX,
    AT_PC = RIP,
    CALL_SIZE = 2
};
#else /* aarch64; elsewhere restart_last_call() knows of no call */
enum {
    AT_NUMBER = 8,
    AT_FD = 0,
    AT_BYTES = 1,
    AT_SIZE = 2,
    AT_RESULT = 0,
    AT_PC = 32,
    CALL_SIZE = 4
};
#endif

enum {
    ERESTARTSYS = 512,         /* the kernel's own result for "a signal came before any byte" */
    CALL_STOP = SIGTRAP | 0x80 /* under PTRACE_O_TRACESYSGOOD */
};

static void move_registers(int request, pid_t thread, elf_gregset_t registers)
{
    ptrace(request, thread, (long)NT_PRSTATUS, &(struct iovec){registers, sizeof(elf_gregset_t)});
}

static bool is_short(const struct short_write *self)
{
    return self->registers[AT_RESULT] > 0 && self->registers[AT_RESULT] < self->registers[AT_SIZE];
}

static void write_rest(const struct short_write *self)
{
    elf_greg_t done = self->registers[AT_RESULT];
    elf_gregset_t call;

    memcpy(call, self->registers, sizeof call);
    call[AT_NUMBER] = self->number;
    call[AT_FD] = self->fd;
    call[AT_BYTES] += done;
    call[AT_SIZE] -= done;
    call[AT_PC] -= CALL_SIZE;
    move_registers(PTRACE_SETREGSET, self->thread, call);
    ptrace(PTRACE_SYSCALL, self->thread, NULL, NULL);
}

bool short_write_resume(struct short_write *self, pid_t thread, const elf_gregset_t registers)
{
    struct last_call call = restart_last_call(thread);

    *self = (struct short_write){thread, .number = (elf_greg_t)call.number, .fd = call.argument};
    memcpy(self->registers, registers, sizeof self->registers);
    if ((call.number != SYS_write && call.number != SYS_sendto) || !is_short(self))
        return false;
    ptrace(PTRACE_SETOPTIONS, thread, NULL, (long)PTRACE_O_TRACESYSGOOD);
    write_rest(self);
    return true;
}

/* Returns whether to write again. After an error, the bytes so far are the result. */
static bool add_result(struct short_write *self)
{
    elf_gregset_t now = {0};

    move_registers(PTRACE_GETREGSET, self->thread, now);
    long result = (long)now[AT_RESULT];

    if (result > 0)
        self->registers[AT_RESULT] += (elf_greg_t)result;
    return (result > 0 || result == -ERESTARTSYS) && is_short(self);
}

/* A signal with a handler ends the write, and so does a stop of the process, as they would without
 * us. One that is ignored interrupts only a traced thread. */
bool short_write_take_status(struct short_write *self, int status)
{
    if (!WIFSTOPPED(status))
        return false;
    bool is_call = WSTOPSIG(status) == CALL_STOP;
    int signal = is_call || status >> 16 ? 0 : WSTOPSIG(status);

    self->is_in_call ^= is_call;
    if (self->is_in_call ||
        (signal && !(process_status(self->thread, "SigCgt", 16) >> (signal - 1) & 1))) {
        ptrace(PTRACE_SYSCALL, self->thread, NULL, (long)signal);
        return true;
    }
    if (is_call && add_result(self)) {
        write_rest(self);
        return true;
    }
    move_registers(PTRACE_SETREGSET, self->thread, self->registers);
    ptrace(PTRACE_DETACH, self->thread, NULL, (long)signal);
    return false;
}
