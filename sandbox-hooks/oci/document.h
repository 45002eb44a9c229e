/* The JSON files of container engines and runtimes. */
#pragma once

#include "common/base/json.h"

#define OCI_DOCUMENT_MAX (16 << 20)

int oci_document_read(const char *path, cJSON **out, struct error *err);
