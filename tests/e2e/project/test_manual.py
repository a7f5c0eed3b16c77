"""The manual's links lead somewhere, and it leaves out no page and no option."""
import re

from support.harness import RECORD, ROOT, reel, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    """As GitHub makes them of the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(anchor if anchor not in found else f"{anchor}-1")
    return found


def links(page):
    """Each is a file and an anchor, which may be empty."""
    prose = re.sub(r"^    .*", "", page.read_text(), flags=re.MULTILINE)
    return [((page.parent / name).resolve() if name else page, anchor)
            for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose)]


def test_each_link_leads_to_a_file_and_a_heading():
    broken = [f"{page.name}: {file.name}#{anchor}" for page in PAGES for file, anchor in links(page)
              if not file.exists() or anchor and anchor not in anchors(file)]
    assert broken == []


def test_the_readme_leads_to_each_page():
    assert set(PAGES[1:]) - {file for file, _ in links(PAGES[0])} == set()


def test_each_page_that_the_code_names_is_there():
    folders = ["analyzer", "bpf", "common", "format", "packaging", "recorder", "samples", "sql",
               "tests"]
    named = run("grep", "-rIoh", r"docs/[a-z-]*\.md", "dev", *folders, cwd=ROOT).stdout.split()
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_each_option_of_the_help_texts_is_in_the_manual():
    commands = re.findall(r"^  ([a-z]+)  ", reel("--help").stdout, re.MULTILINE)
    assert "leaks" in commands
    helps = [run(RECORD, "--help"), *(reel(command, "--help") for command in commands)]
    option = r"--[a-z][a-z-]+"
    offered = set(re.findall(option, "".join(result.stdout for result in helps)))
    explained = set(re.findall(option, "".join(page.read_text() for page in PAGES)))
    # An example gives --port to the recorded command.
    assert offered - explained == {"--port"}
