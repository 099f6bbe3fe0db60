/* Keeps the text of the last error, for each thread. */
#ifndef NORMOPS_PLATFORM_MESSAGE_H
#define NORMOPS_PLATFORM_MESSAGE_H

#include "compiler.h"

enum { MESSAGE_BYTES = 512 };

/* Copies text, cut to fit MESSAGE_BYTES. Without memory for that, the message is a generic one. */
void normops_keep_message(const char *text);

/* This thread's message: "" at first, and never NULL. */
const char *normops_kept_message(void);

#endif
