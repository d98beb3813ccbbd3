"""The web page and the HTML report. Both are made of the files in `static`, with no web stack."""

from service.web.document import page_html, reference_html, report_html

__all__ = ["page_html", "reference_html", "report_html"]
