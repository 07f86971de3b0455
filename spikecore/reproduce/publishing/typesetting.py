"""Markdown as HTML that needs no network: formulas as MathML, and links that lead to pages."""

import html
import re
from typing import Any
from urllib.parse import unquote

import latex2mathml.converter
from markupsafe import Markup
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


def slug(heading: str) -> str:
    """A heading's anchor. JupyterLab's and GitHub's spellings of it both come to this."""
    return "-".join(re.sub(r"[^\w\s-]", "", heading).lower().replace("-", " ").split())


def _formula(latex: str, display: str) -> str:
    # With braces the converter gives Unicode's own letters; without them, an attribute that Chromium ignores.
    latex = re.sub(r"(\\math(?:cal|bb|bf)) (\w)", r"\1{\2}", latex)
    converted = latex2mathml.converter.convert(latex, display=display)
    converted = re.sub(r">\\([{}])</mo>", r">\1</mo>", converted)
    converted = re.sub(
        r'<mo(?: stretchy="false")?>(&#x02016;|&#x0007C;|&#x0002F;|/)</mo>',
        r'<mo lspace="0" rspace="0" stretchy="false">\1</mo>',
        converted,
    )
    return re.sub(r"<mi>([a-z]{2,})</mi>", r'<mo lspace="0.17em" rspace="0.17em">\1</mo>', converted)


class _Renderer(IPythonRenderer):
    def inline_math(self, body: str) -> str:
        return _formula(body, "inline")

    def block_math(self, body: str) -> str:
        return f'<span class="formula">{_formula(body, "block")}</span>'

    def block_quote(self, text: str) -> str:
        kind = ' class="ours"' * text.startswith("<p><strong>Our ")
        return f"<blockquote{kind}>\n{text}</blockquote>\n"

    def heading(self, text: str, level: int, **attributes: Any) -> str:
        return f'<h{level} id="{slug(Markup(text).striptags())}">{text}</h{level}>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if local := re.fullmatch(r"(?:([\w./]+)\.(?:ipynb|md))?(?:#(.*))?", url):
            url = f"{local[1]}.html" * bool(local[1]) + (
                f"#{slug(unquote(html.unescape(local[2])))}" if local[2] else ""
            )
        return str(super().link(text, url, title))


def markdown(source: str) -> Markup:
    """Any HTML in `source` stays text."""
    page = MarkdownWithMath(renderer=_Renderer(escape=True, allow_harmful_protocols=False)).render(source)
    return Markup(page.replace("<table>", '<div class="table"><table>').replace("</table>", "</table></div>"))
