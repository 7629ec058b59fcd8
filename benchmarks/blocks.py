"""Generated parts of the manual. Each stands between <!-- NAME --> and <!-- end -->."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(r"^<!-- ([a-z -]+) -->\n.*?^<!-- end -->$", re.M | re.S)


def filled(page: Path, blocks: Mapping[str, str]) -> str:
    """The page's text, with its blocks made anew."""
    return _BLOCK.sub(
        lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
        page.read_text(encoding="utf-8"),
    )


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]], n_words: int = 1) -> str:
    """A table. The first `n_words` columns are set to the left."""
    rule = ["---" if place < n_words else "--:" for place in range(len(headings))]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *rows))
