#include "analyzer/emit/capture.h"

static ssize_t append(void *text, const char *bytes, size_t size)
{
	buffer_put(text, bytes, size);
	return (ssize_t)size;
}

/* open_memstream would do, but when memory runs out it drops text without an error. */
struct error *capture_begin(struct capture *capture)
{
	capture->file =
		fopencookie(&capture->buffer, "w", (cookie_io_functions_t){ .write = append });
	return capture->file ? NULL : error_no_memory();
}

struct error *capture_end(struct capture *capture)
{
	fclose(TAKE(capture->file));
	capture->size = capture->buffer.size;
	buffer_put_byte(&capture->buffer, 0);
	capture->text = (char *)capture->buffer.bytes;
	return buffer_check(&capture->buffer);
}

void capture_deinit(struct capture *capture)
{
	if (capture->file)
		fclose(capture->file);
	buffer_deinit(&capture->buffer);
}
