"""Brings what lies outside docs/ into the site, so that one link serves it and the repository."""

import ast
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
TOP_PAGES = {
    "index.md": "README.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}
# The start of a link's target in the repository, and what it becomes on the site.
TARGETS = {
    r"(?:\.\./)?examples/(\w+)\.py": r"examples.md#\1",
    r"(?:\.\./)?README\.md": "index.md",
    r"\.\./(\w+\.md)": r"\1",
    r"docs/": "",
}


def examples_page() -> str:
    sections = ["# Examples"]
    for path in sorted(ROOT.glob("examples/*.py")):
        source = path.read_text("utf-8")
        summary = ast.get_docstring(ast.parse(source))
        code = source.split('"""', 2)[2].strip()
        sections.append(f"## `{path.stem}`\n\n{summary}\n\n```python\n{code}\n```")
    return "\n\n".join(sections)


def on_files(files, config):
    pages = {page: (ROOT / name).read_text("utf-8") for page, name in TOP_PAGES.items()}
    for page, text in (pages | {"examples.md": examples_page()}).items():
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown, **_):
    for target, on_site in TARGETS.items():
        markdown = re.sub(rf"(?<=\]\(){target}", on_site, markdown)
    return markdown
