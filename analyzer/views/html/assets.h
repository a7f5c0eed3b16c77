/* The files of web/, as strings. */
#pragma once

/* For an SVG file and the report. */
extern const char flame_css[];
extern const char flame_js[];

extern const char flame_file_js[];
extern const char report_css[];
extern const char report_js[];
extern const char fleet_js[];
