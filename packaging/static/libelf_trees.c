/*
 * The libelf.a of elfutils 0.192, which Debian 13 has, calls these four and does not contain them.
 * They are linked only where libelf.a leaves them undefined.
 *
 * libelf's tree begins with its root for tsearch. No lock is taken, as Debian's libelf takes none.
 */
#include <search.h>
#include <stddef.h>

void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, void (*destroy)(void *));
void *eu_tsearch(const void *key, void **root, comparison_fn_t compare);
void *eu_tdelete(const void *key, void **root, comparison_fn_t compare);

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void eu_search_tree_fini(void **root, void (*destroy)(void *))
{
	tdestroy(*root, destroy);
}

void *eu_tsearch(const void *key, void **root, comparison_fn_t compare)
{
	return tsearch(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison_fn_t compare)
{
	return tdelete(key, root, compare);
}
