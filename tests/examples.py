"""Running the examples in the README and the docs."""

import contextlib
import io
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: The one page whose examples need R. The validation suite runs it.
R_PAGE = ROOT / "docs" / "coming-from-r.md"
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```\n(\n```text\n(?P<output>.*?)```)?", re.DOTALL)


def run_examples(page, namespace=None):
    """Run a page's examples in order. Yield what each one printed and what the page shows."""
    namespace = {} if namespace is None else namespace
    for example in EXAMPLE.finditer(page.read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], str(page), "exec"), namespace)
        if example["output"] is not None:
            yield printed.getvalue(), example["output"]
