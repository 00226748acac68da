"""Link functions. A new one is a `Link` subclass and an entry in `LINKS`."""

from bayeslm.links.base import Link
from bayeslm.links.power import Identity, Inverse, InverseSquared, Log, Sqrt
from bayeslm.links.probability import Cauchit, CLogLog, Logit, Probit

LINKS: dict[str, Link] = {
    link.name: link
    for link in (Identity(), Log(), Inverse(), InverseSquared(), Sqrt(), Logit(), Probit(), CLogLog(), Cauchit())
}

__all__ = ["LINKS", "Link"]
