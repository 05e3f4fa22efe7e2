"""Reading HTML as a browser would, without one."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """The tags and attributes, and each section's text and table rows. The top is section ""."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.rows = set(), [], {"": ""}, {"": []}
        self._section, self._in_cell, self._in_style = "", False, False
        self.feed(html)
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs
        self._in_style = tag == "style"
        if tag == "section":
            self._section = dict(attrs)["id"]
            self.text[self._section], self.rows[self._section] = "", []
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag in ("td", "th"):
            self.rows[self._section][-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if not self._in_style:
            self.text[self._section] += data
        if self._in_cell:
            self.rows[self._section][-1][-1] += data

    def reasons(self):
        """Each ranked unit's reason, in the order of the page."""
        rows = [*self.rows["list"], *self.rows.get("rest", [])]
        return {row[1]: row[-1] for row in rows if row[0][0].isdigit() and row[-1].endswith(".")}
