from scripted_arms import WINNER, Scripted, crowd, interrupted, race, run
from sklearn import config_context

from banditune import BanditSearchCV

DIAGRAM = "sk-top-container"


def both_forms(search):
    return search._repr_html_(), search._repr_mimebundle_()["text/html"]


def test_summary_comes_once_before_the_diagram():
    search = crowd(refit=False)
    for html in both_forms(search):
        assert html.count("Winner: Scripted, with score 0.9000 over 5 folds") == 1
        assert html.index(f"{search.n_fits_} fits on 60 arms") < html.index(DIAGRAM)


def test_unfitted_search_shows_the_diagram_alone():
    for html in both_forms(BanditSearchCV(Scripted())):
        assert DIAGRAM in html
        assert "Stop reason" not in html


def test_text_display_turns_html_off():
    search = crowd()
    with config_context(display="text"):
        assert not hasattr(search, "_repr_html_")
        assert search._repr_mimebundle_() == {"text/plain": repr(search)}


def test_interrupted_search_says_that_it_has_no_winner():
    assert "there is no winner" in interrupted()._repr_html_()


def test_failures_are_counted():
    assert "(1 finished, 1 failed)" in race({"a": WINNER, "b": [None] * 5})._repr_html_()


def test_names_and_parameters_stay_text():
    search = run({"<b>$x$": (Scripted(), {"other": ["<i>", "&"]}), "plain": Scripted(shift=-1)})
    summary = search._repr_html_().partition("<style>")[0]
    assert "best score" in summary
    assert "&lt;b&gt;" in summary
    assert "other=&#x27;&lt;i&gt;" in summary
    assert not any(raw in summary for raw in ("<b>", "<i>", "$x$"))
