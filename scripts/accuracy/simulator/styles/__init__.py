"""Application styles. Each has a writer (.py), its source (.tmpl), and its errors and SQL (.toml)."""

from .base import Style
from .django import Django
from .express import Express
from .go import Go
from .rails import Rails
from .spring import Spring

STYLES: dict[str, type[Style]] = {
    "django": Django,
    "express": Express,
    "go": Go,
    "rails": Rails,
    "spring": Spring,
}
