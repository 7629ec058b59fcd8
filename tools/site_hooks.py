"""MkDocs hooks that add the README, other linked files and the results by task to the site."""

import sys
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_OUTSIDE = (
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "CITATION.cff",
    "examples/fires.py",
    "examples/play_onnx.py",
)


def on_files(files: Files, config: Any) -> Files:
    for address, name in ({"index.md": "README.md"} | {each: each for each in _OUTSIDE}).items():
        files.append(File.generated(config, address, abs_src_path=str(_ROOT / name)))
    sys.path.insert(0, str(_ROOT))
    from benchmarks.study.pages import by_task

    files.append(File.generated(config, "results-by-task.md", content=by_task()))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """In the site, docs/ and the repository's root are one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")
