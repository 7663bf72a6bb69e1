import inspect
import re

import pytest

import plsformula as pf
from plsformula.cli import main
from tests.examples import EXAMPLE, PAGES, R_PAGE, ROOT, run_examples

WITH_EXAMPLES = [
    page for page in PAGES if page != R_PAGE and EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for printed, shown in run_examples(page):
        assert printed.split() == shown.split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    public = {}
    for module in (pf, pf.r, pf.selectors, pf.simulation):
        public |= {name: getattr(module, name) for name in module.__all__}
    for kind in [value for value in public.values() if inspect.isclass(value)]:
        for base in (base for base in kind.__mro__ if base.__module__.startswith("plsformula")):
            public |= {n: v for n, v in vars(base).items() if n[0] != "_" and v is not None}
    public.pop("set_fit_request", None)  # scikit-learn adds this to every estimator.
    assert public.keys() - words == set()
    assert [name for name, value in public.items() if not inspect.getdoc(value)] == []


def test_every_option_of_the_command_line_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    options = [p.opts[0] for command in main.commands.values() for p in command.params]
    assert [option for option in options if option.startswith("--") and option not in page] == []
