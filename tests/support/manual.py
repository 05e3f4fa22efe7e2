"""The examples in the manual's pages."""

import re
import shlex


def fenced(page):
    """Each block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def blocks(page, language):
    return [text for kind, text in fenced(page) if kind == language]


def shell_lines(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return list(filter(None, lines))


def commands(page):
    return [words[1:] for words in shell_lines("".join(blocks(page, "sh")))]
