"""Draw the figures of the docs, from the examples on the pages themselves."""

import re
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

FOLDER = Path(__file__).parent


def photograph(result):
    """Save the top of a result's report, as Chromium shows it."""
    with tempfile.TemporaryDirectory() as folder:
        result.save_report(report := Path(folder, "report.html"))
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1120,960"]
        picture = f"--screenshot={FOLDER / 'report.png'}"
        subprocess.run(["chromium", *options, picture, report.as_uri()], check=True)


def main():
    """Run each page that shows a figure, and save the figure that its examples leave."""
    for page in FOLDER.parent.glob("*.md"):
        text, namespace = page.read_text(encoding="utf-8"), {}
        blocks = re.findall(r"```python\n(.*?)```(?:\s+!\[[^]]*\]\(figures/(\S+)\))?", text, re.S)
        for code, name in blocks if any(name for _, name in blocks) else []:
            exec(code, namespace)
            if name:
                plt.gcf().savefig(FOLDER / name, dpi=90)
            plt.close("all")
        if page.name == "example-process.md":
            photograph(namespace["res"])


if __name__ == "__main__":
    main()
