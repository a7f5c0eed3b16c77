#include "analyzer/views/html/assets.h"

#define EMBED(name, file)                                                                          \
	__asm__(".pushsection .rodata\n"                                                           \
		".global " #name "\n" #name ":\n"                                                  \
		".incbin \"" WEB_FOLDER "/" file "\"\n"                                            \
		".byte 0\n"                                                                        \
		".popsection")

EMBED(flame_css, "flame.css");
EMBED(flame_tree_js, "flame_tree.js");
EMBED(flame_view_js, "flame_view.js");
EMBED(flame_file_js, "flame_file.js");
EMBED(report_css, "report.css");
EMBED(report_js, "report.js");
