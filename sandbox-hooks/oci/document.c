#include "sandbox-hooks/oci/document.h"

#include <fcntl.h>

#include "common/base/file.h"

int oci_document_read(const char *path, cJSON **out, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	int ret = file_read(AT_FDCWD, path, OCI_DOCUMENT_MAX, &text);

	if (ret == -EFBIG)
		return error_set(err, ret, "%s is larger than %d MiB", path,
				 OCI_DOCUMENT_MAX >> 20);
	if (ret)
		return error_set(err, ret, "cannot read %s: %s", path, strerror(-ret));
	ret = json_parse(buf_str(&text), text.len, out, err);
	return ret ? error_prefix(err, ret, "%s", path) : 0;
}
