"""Reading the HTML pages."""

import html
import re

MARKUP = "<script>console.error('ran')</script><img src=/probe>$\\frac$"


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]+>", " ", page)).split())


def page_of(result, tmp_path):
    result.save_report(tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")
