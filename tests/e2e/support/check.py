"""Reads what reel-record --check prints."""
import re

# Each row of --check, and the options of a recording that needs the same.
SOURCES = {
    "--heap --via preload": ["--via", "preload"],
    "--heap --via inject": ["--via", "inject"],
    "--heap --via uprobe": ["--via", "uprobe"],
    "--cpu": ["--cpu"],
    "--kmem": ["--kmem"],
    "--counters": ["--counters", "task-clock"],
    "--count user:": ["--count", "user:main"],
    "--count kernel:": ["--count", "kernel:vfs_read"],
}


def rows(output):
    """Maps each row's subject to whether it is allowed, and what is said of it."""
    found = [re.fullmatch(r"(.*?)  +(yes|no|maybe) *(.*)", line).groups()
             for line in output.splitlines()]
    return {what: (verdict == "yes", text) for what, verdict, text in found}
