"""The page for R users prints what it shows, and R confirms the tables of the worked studies."""

from numpy.testing import assert_allclose

from tests.examples import R_PAGE, run_examples
from validation.r_code import call_r


def test_the_page_for_r_users():
    outputs = list(run_examples(R_PAGE))
    assert outputs
    for printed, shown in outputs:
        assert printed.split() == shown.split()


def variables_of(name):
    """Return the variables that a page's examples leave."""
    namespace = {}
    list(run_examples(R_PAGE.with_name(name), namespace))
    return namespace


def test_the_table_of_defect_counts():
    agreement = variables_of("counts.md")["res"].compare_with_r()
    assert agreement.passed, agreement


def test_the_paired_study():
    page = variables_of("matched-sets.md")
    agreement = page["res"].compare_with_r()
    assert agreement.passed, agreement

    levels = page["levels"]
    theirs = call_r(
        """function(x) {
          logs <- apply(x, 2, function(v) log(ifelse(v < 0.15, min(v[v >= 0.15]) / 2, v)))
          is_after <- seq_len(nrow(x)) %% 2 == 0
          tests <- apply(logs, 2, function(v) t.test(v[is_after], v[!is_after], paired = TRUE))
          list(fold_change = exp(sapply(tests, function(t) t$estimate)),
               fold_change_lower = exp(sapply(tests, function(t) t$conf.int[1])),
               fold_change_upper = exp(sapply(tests, function(t) t$conf.int[2])),
               q = p.adjust(sapply(tests, function(t) t$p.value), "BH"))
        }""",
        levels.to_numpy(),
    )
    for column, expected in theirs.items():
        assert_allclose(page["table"].loc[levels.columns, column], expected, rtol=1e-8)
