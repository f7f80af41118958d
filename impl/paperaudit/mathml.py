"""Convert plain text with `$…$` formulas to HTML that is safe to embed."""

import html
import re
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

_DELIMITER_PATTERN = re.compile(r"(?<!\\)\$")
_UNSAFE_ATTRIBUTES = {"class", "href", "id", "src", "style"}
_CHILD_COUNT_BY_TAG = {
    "msub": 2,
    "msup": 2,
    "mfrac": 2,
    "mover": 2,
    "munder": 2,
    "mroot": 2,
    "msubsup": 3,
}


def render_mathml(text: str) -> Markup:
    r"""Escape `text` and convert its formulas to MathML.

    Args:
        text: Plain text with one-line LaTeX formulas between `$` signs; `\$` is a dollar sign.

    Returns:
        HTML that a template can embed without further escaping.

    Raises:
        ValueError: If a formula would not be displayed as written.
    """
    parts = _DELIMITER_PATTERN.split(text)
    if len(parts) % 2 == 0:
        raise ValueError(r"a $ is not closed; write \$ for a dollar sign")
    return Markup("").join(
        _render_formula(part) if index % 2 else escape(part.replace(r"\$", "$"))
        for index, part in enumerate(parts)
    )


def validate_formulas(text: str) -> str:
    """Return `text`, or raise `ValueError` if `render_mathml` rejects it."""
    render_mathml(text)
    return text


def _render_formula(latex: str) -> Markup:
    without_escapes = re.sub(r"\\.", "", latex)
    if not latex.isprintable():
        raise ValueError(
            f"the formula {f'${latex}$'!r} contains a line break or a control character; "
            "write it on one line, in single quotes"
        )
    if "%" in without_escapes:
        raise ValueError(rf"% starts a comment in ${latex}$; write \%")
    if without_escapes.count("{") != without_escapes.count("}"):
        raise ValueError(f"the braces in ${latex}$ do not match")
    try:
        root = convert_to_element(latex)
    except Exception as error:  # latex2mathml's errors share no base class.
        raise ValueError(f"${latex}$ is not valid LaTeX ({type(error).__name__})") from error
    root.attrib.clear()
    # latex2mathml passes unknown macros through, and mixes entities with unescaped text.
    for element in root.iter():
        element.text = html.unescape(element.text or "")
        if re.search(r"\\[A-Za-z]", element.text):
            raise ValueError(f"${latex}$ uses the unknown macro {element.text}")
        if element.text == "&" and "&" in without_escapes:
            raise ValueError(f"${latex}$ uses an alignment, which is not supported")
        if _UNSAFE_ATTRIBUTES & element.attrib.keys():
            raise ValueError(f"${latex}$ contains a link or a style")
        if element.tag == "mo" and element.text in ("/", "|"):  # TeX sets these without spaces.
            element.attrib |= {"lspace": "0", "rspace": "0"}
        if len(element) != _CHILD_COUNT_BY_TAG.get(element.tag, len(element)):
            raise ValueError(f"${latex}$ lacks an argument")
    return Markup(tostring(root, encoding="unicode", short_empty_elements=False))
