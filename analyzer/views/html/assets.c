#include "analyzer/views/html/assets.h"

#define FILE_OF(name) ".incbin \"" WEB_FOLDER "/" name "\"\n"

/* The files are joined in their order. */
#define EMBED(name, files)                                                                         \
	__asm__(".pushsection .rodata\n"                                                           \
		".global " #name "\n" #name ":\n" files ".byte 0\n"                                \
		".popsection")

/* clang-format off */
EMBED(flame_css, FILE_OF("flame.css"));
EMBED(flame_js,
      FILE_OF("elements.js")
      FILE_OF("words.js")
      FILE_OF("stacks.js")
      FILE_OF("flame_tree.js")
      FILE_OF("flame_search.js")
      FILE_OF("flame_drawing.js")
      FILE_OF("flame_view.js"));
EMBED(flame_file_js, FILE_OF("flame_data.js") FILE_OF("flame_file.js"));
EMBED(fleet_js, FILE_OF("theme.js") FILE_OF("flame_data.js") FILE_OF("fleet.js"));

EMBED(report_css,
      FILE_OF("report.css")
      FILE_OF("charts.css")
      FILE_OF("lists.css"));
EMBED(report_js,
      FILE_OF("theme.js")
      FILE_OF("address.js")
      FILE_OF("page_data.js")
      FILE_OF("grid.js")
      FILE_OF("calls.js")
      FILE_OF("heap_ledger.js")
      FILE_OF("time_ledger.js")
      FILE_OF("scope.js")
      FILE_OF("charts.js")
      FILE_OF("range_chooser.js")
      FILE_OF("scope_bar.js")
      FILE_OF("finding_details.js")
      FILE_OF("finding_list.js")
      FILE_OF("function_table.js")
      FILE_OF("tabs.js")
      FILE_OF("report.js"));
/* clang-format on */
