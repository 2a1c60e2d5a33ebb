"""Turn the manual into the HTML that Orange shows on F1."""

import html
import re
import shutil
from pathlib import Path

import markdown

DOC = Path(__file__).parent
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>
body {{ font-family: sans-serif; line-height: 1.45; max-width: 56em; margin: 1em auto; padding: 0 1em; }}
img {{ max-width: 100%; }} pre {{ background: #8882; padding: .6em; overflow-x: auto; }}
table {{ border-collapse: collapse; }} td, th {{ border: 1px solid #8886; padding: .25em .6em; text-align: left; }}
</style></head><body>
{body}
</body></html>
"""


def build(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(DOC / "images", folder / "images")
    for source in DOC.rglob("*.md"):
        text = source.read_text(encoding="utf-8")
        body = markdown.markdown(text, extensions=["tables", "fenced_code", "toc"])
        page = folder / source.relative_to(DOC).with_suffix(".html")
        page.parent.mkdir(exist_ok=True)
        title = html.escape(text.partition("\n")[0].lstrip("# "))
        page.write_text(
            PAGE.format(title=title, body=re.sub(r'(href="[^":]+)\.md\b', r"\1.html", body)), encoding="utf-8"
        )
