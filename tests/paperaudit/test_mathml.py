from xml.etree.ElementTree import fromstring

import pytest

from paperaudit.mathml import render_mathml


def test_formulas_become_mathml_and_other_text_is_escaped():
    tree = fromstring(
        "<p>" + str(render_mathml(r"<b> \$5 $x_1 < \lambda \text{<i>}$ & on")) + "</p>"
    )
    assert tree.text == "<b> $5 "
    assert tree.find("math/mrow/msub") is not None
    assert "".join(tree[0].itertext()) == "x1<λ<i>"
    assert tree[0].tail == " & on"


@pytest.mark.parametrize(
    "text",
    [
        "$x",
        "$$",
        r"$\lamda$",
        r"$\frac{1}$",
        r"$\sqrt{x$",
        "$x^$",
        "$80% + x$",
        "$\theta$",
        r"$\begin{aligned} a &= b \end{aligned}$",
        r"$\href{javascript:x}{y}$",
        r"$\style{color:red}{y}$",
    ],
)
def test_formulas_that_would_not_display_as_written_are_rejected(text):
    with pytest.raises(ValueError, match=r"\$"):
        render_mathml(text)
