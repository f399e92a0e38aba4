/* Pseudo-terminals. */
#ifndef MUSTER_KEEPER_OS_TERMINAL_H
#define MUSTER_KEEPER_OS_TERMINAL_H

/* Returns -1 with errno, and sets both descriptors to -1, if the host has no terminal left. */
int terminal_open(int *master, int *slave);
void terminal_resize(int terminal, int rows, int columns);

#endif
