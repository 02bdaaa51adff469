"""What a command has to say."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as the command's text. `report["rules"]` reads a field of the command's JSON."""

    data: dict[str, Any]
    """All those fields."""
    text: str
    mismatch: str
    """How outputs differ, or which rewrite is at fault. Empty if nothing was found."""
    html: str
    """From `optimize`, a page that shows each pass and each rewrite. A notebook shows it inline."""

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def __contains__(self, field: str) -> bool:
        return field in self.data

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str | None:
        if not self.html:
            return None
        # The frame keeps the page's style and scripts apart from the notebook's.
        # Its links would else lead to the notebook's address.
        page = html.escape(self.html.replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
