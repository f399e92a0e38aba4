/* Pseudo-terminals. */
#ifndef MUSTER_KEEPER_OS_TERMINAL_H
#define MUSTER_KEEPER_OS_TERMINAL_H

/* Fails, with errno and both set to -1, once the host's terminals are used up. */
int terminal_open(int *master, int *slave);
void terminal_resize(int terminal, int rows, int columns);

#endif
