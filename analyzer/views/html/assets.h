/* The files of web/, as strings. */
#pragma once

extern const char flame_css[];
extern const char flame_tree_js[];
extern const char flame_view_js[];
extern const char flame_file_js[];
extern const char report_css[];
extern const char report_js[];
