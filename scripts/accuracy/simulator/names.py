"""The nouns and verbs of a seed.

Templates and mechanisms use the placeholder words below, and real words are put in only when text is
written out. So renaming cannot change anything else about a case.
"""

from .model import stream

# Every noun takes a plain "s" in the plural.
WORDS = {
    "svcname": ("checkout", "ledger", "dispatch", "storefront", "bookings", "depot", "portal", "claims"),
    "acme": ("billing", "pricing", "tariffs", "treasury", "rating", "settlement"),
    "widget": ("invoice", "shipment", "ticket", "rental", "parcel", "contract", "reservation", "voucher"),
    "patron": ("customer", "member", "tenant", "merchant", "guest", "vendor"),
    "gizmo": ("item", "attachment", "segment", "charge", "addon", "remark"),
    "moniker": ("email", "username", "nickname", "reference"),
    "apiroot": ("api", "v2", "rest", "public"),
    "appraise": ("quote", "estimate", "price", "preview"),
    "lodge": ("submit", "place", "register", "book"),
    "peruse": ("list", "browse", "collect"),
    "depict": ("describe", "present", "summarize", "render"),
    "unearth": ("find", "load", "fetch", "lookup"),
}
IN_SERVICES_AND_ROUTES = ("svcname", "acme", "widget", "patron", "apiroot", "appraise", "lodge")


class Names:
    def __init__(self, seed: int, rename: bool) -> None:
        rng = stream(seed, "names")
        self._pairs: list[tuple[str, str]] = []
        for placeholder, words in WORDS.items():
            index = rng.randrange(len(words)) + (rename and placeholder in IN_SERVICES_AND_ROUTES)
            word = words[index % len(words)]
            self._pairs += [(case(placeholder), case(word)) for case in (str.lower, str.title, str.upper)]

    def fill(self, text: str) -> str:
        for placeholder, word in self._pairs:
            text = text.replace(placeholder, word)
        return text
