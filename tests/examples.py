"""The docs' examples and recipes. As a program, it writes the former into a folder."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.stem.lower()}_{number}": code
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M), 1
    )
}
RECIPES = {
    f"{page.stem.lower()}_{number}": code
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"^```sh\n([^`]*? --name [^`]*?)^```", page.read_text(), re.M), 1
    )
}
# Those with a file name are run as users would, by tests of their own.
PROGRAMS = dict(
    re.findall(
        r"^```python (\w+)\.py\n(.*?)^```", (ROOT / "docs/library.md").read_text(), re.S | re.M
    )
)

if __name__ == "__main__":
    for name, code in (EXAMPLES | PROGRAMS).items():
        Path(sys.argv[1], f"{name}.py").write_text(code)
