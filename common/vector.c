#include "common/vector.h"

#include <stdint.h>
#include <string.h>

/* Every vector has this layout. It is copied in and out, as the item types differ. */
typedef VECTOR(char) any_vector;

struct error *vector_grow(void *vector, size_t item_size, size_t wanted)
{
	any_vector any;
	memcpy(&any, vector, sizeof(any));
	any.capacity = MAX(wanted, MAX(any.capacity * 2, 8));
	any.items = any.capacity <= PTRDIFF_MAX / item_size
			    ? realloc(any.items, any.capacity * item_size)
			    : NULL;
	TRY_MEMORY(any.items);
	memcpy(vector, &any, sizeof(any));
	return NULL;
}

struct error *vector_extend(void *vector, size_t item_size, size_t wanted)
{
	any_vector any;
	memcpy(&any, vector, sizeof(any));
	if (wanted > any.capacity)
		TRY(vector_grow(&any, item_size, wanted));
	memset(any.items + any.count * item_size, 0, (wanted - any.count) * item_size);
	any.count = wanted;
	memcpy(vector, &any, sizeof(any));
	return NULL;
}

void vector_deinit(void *vector)
{
	any_vector any;
	memcpy(&any, vector, sizeof(any));
	free(any.items);
	memset(vector, 0, sizeof(any));
}
