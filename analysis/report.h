/* The incident report: one HTML file that holds a sandbox's story and the code that draws it. */
#pragma once

#include "common/base/buf.h"

/* path is anything that reader_open() takes. Returns 1 if parts of it could not be read. */
int report_write(const char *path, const char *sandbox, struct buf *html, struct error *err);
