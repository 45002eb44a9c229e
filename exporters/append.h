/* Files of one record a line, which must hold only whole lines whenever a write fails or is cut. */
#pragma once

#include <stddef.h>

/* Appends whole lines durably, or none. fd is open for reading too, and with O_APPEND. */
int append_lines(int fd, const void *data, size_t len);
