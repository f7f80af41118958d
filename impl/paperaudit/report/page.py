"""Render an audit as one self-contained HTML file, and as a Markdown summary."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from paperaudit import changes
from paperaudit.digits import format_number
from paperaudit.mathml import render_mathml
from paperaudit.protocols import format_rerun_options
from paperaudit.records import AUDIT_SOURCE_NAME, VERDICT_FLAGS, Audit, Verdict
from paperaudit.report import plots, strength
from paperaudit.report.overview import Overview

SUMMARY_HEADER = "<!-- Written by the audit; edits are lost. -->"


class _VerdictLabel(NamedTuple):
    symbol: str
    meaning: str


_VERDICT_LABELS: dict[Verdict, _VerdictLabel] = {
    "holds": _VerdictLabel("✓", "true wherever it was tried"),
    "conditional": _VerdictLabel("◐", "true only under a condition that the source omits"),
    "refuted": _VerdictLabel("✗", "there is a counterexample"),
    "not-reproduced": _VerdictLabel("≠", "the reported result did not come out"),
    "inconclusive": _VerdictLabel("?", "it ran, and the evidence does not decide"),
    "not-run": _VerdictLabel("○", "its deciding checks have not run, or are not built"),
    "untestable": _VerdictLabel("–", "the source says too little"),
    "broken": _VerdictLabel("!", "a check failed or crashed, so there is no verdict"),
}


def render_page(audit: Audit) -> str:
    """Return the HTML page. Its Content-Security-Policy permits only its own script, by hash."""
    script = (files(__package__) / "templates" / "page.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _create_environment(audit).get_template("page.html")
    return template.render(script=Markup(script), script_hash=script_hash)


def render_summary(audit: Audit) -> str:
    """Return the Markdown summary, whose first line is `SUMMARY_HEADER`."""
    return f"{SUMMARY_HEADER}\n{_create_environment(audit).get_template('summary.md').render()}"


def _create_environment(audit: Audit) -> Environment:
    """Return a Jinja environment with the filters and globals that the templates use."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "capitalize_first": _capitalize_first,
        "encode_base64": lambda text: base64.b64encode(text.encode()).decode(),
        "escape_markdown": _escape_markdown,
        "format_json": lambda value: json.dumps(value, ensure_ascii=False),
        "format_number": lambda value: format_number(value, ".7g"),
        "format_rerun_options": format_rerun_options,
        "format_source": _format_source,
        "render_math": _render_math,
    }
    environment.globals |= {
        "audit": audit,
        "overview": Overview(audit),
        "verdict_labels": _VERDICT_LABELS,
        "verdict_flags": VERDICT_FLAGS,
        "runs_by_id": {run.id: run for run in audit.runs},
        "changes": changes,
        "plots": plots,
        "strength": strength,
    }
    return environment


def _capitalize_first(text: str) -> str:
    """Upper-case the first character. Unlike `str.capitalize`, leave the others unchanged."""
    return text[:1].upper() + text[1:]


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character of Markdown syntax."""
    return re.sub(r"[\\`*_\[\]<>|&$~#!@]", r"\\\g<0>", " ".join(text.split()))


def _format_source(source: str) -> str:
    return "Our questions" if source == AUDIT_SOURCE_NAME else _capitalize_first(source)


def _render_math(text: str) -> Markup:
    """Render the formulas in `text`, or show it verbatim if one is invalid.

    A check's docstring is not validated, and an error in it must not prevent the report.
    """
    with suppress(ValueError):
        return render_mathml(text)
    return escape(text)
