"""Draw the figures of the docs, from the examples on the pages themselves."""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

FOLDER = Path(__file__).resolve().parent


def photograph(report, name, height):
    """Save the top of a report, as Chromium shows it."""
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size=1120,{height}"]
    picture = f"--screenshot={FOLDER / name}"
    subprocess.run(["chromium", *options, picture, Path(report).resolve().as_uri()], check=True)


def main():
    """Run each page that shows a figure, and save the figure that its examples leave."""
    for page in FOLDER.parent.glob("*.md"):
        text, namespace = page.read_text(encoding="utf-8"), {}
        blocks = re.findall(r"```python\n(.*?)```(?:\s+!\[[^]]*\]\(figures/(\S+)\))?", text, re.S)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for code, name in blocks if "](figures/" in text else []:
                exec(code, namespace)
                if name:
                    plt.gcf().savefig(FOLDER / name, dpi=90)
                plt.close("all")
            if page.name == "example-process.md":
                namespace["res"].save_report("report.html")
                photograph("report.html", "report.png", 960)
            if page.name == "settings.md":
                photograph("plant.html", "settings.png", 1680)


if __name__ == "__main__":
    main()
