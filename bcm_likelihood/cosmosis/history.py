"""Which module has read or written what, from a data block's log."""

from typing import TYPE_CHECKING, NamedTuple

from bcm_likelihood.cosmosis.host import log_entries

if TYPE_CHECKING:
    from bcm_likelihood.cosmosis.blocks import DataBlock

READ, WRITE, REPLACE, COPY = "READ-OK", "WRITE-OK", "REPLACE-OK", "COPY"


class Access(NamedTuple):
    """One entry of the log. The sampler's own have no module."""

    module: str
    verb: str
    section: str
    key: str


class History:
    """All that has been done to ``block`` so far.

    Attributes:
        block: The block.
        accesses: In their order.
    """

    def __init__(self, block: "DataBlock") -> None:
        self.block = block
        self.accesses = [Access(*entry) for entry in log_entries(block)]

    def _modules(self, verbs: tuple[str, ...], section: str, key: str | None) -> list[str]:
        # A section that is copied is used whole, under its new name.
        matches = (
            x.module
            for x in self.accesses
            if x.verb in verbs and x.section == section and (key in (None, x.key) or x.verb == COPY)
        )
        return list(dict.fromkeys(matches))

    def readers(self, section: str, key: str | None = None) -> list[str]:
        """The modules that have read ``key``, or any key, of ``section``."""
        return self._modules((READ, COPY), section, key)

    def writers(self, section: str, key: str | None = None) -> list[str]:
        """Those that have made or replaced it."""
        return self._modules((WRITE, REPLACE), section, key)

    def replacers(self, section: str, key: str | None = None) -> list[str]:
        """Those that have replaced it."""
        return self._modules((REPLACE,), section, key)

    def of_key(self, section: str, key: str) -> list[Access]:
        """What modules have done to a key, in order."""
        return [x for x in self.accesses if x.module and (x.section, x.key) == (section, key)]

    def correctors(self, section: str) -> list[str]:
        """The modules that have overwritten a nonlinear P(k), as baryon modules do.

        One that also rewrites the linear spectrum, as `extrapolate` does, is not of that kind.
        """
        both = self.replacers("matter_power_lin", "p_k")
        return [name for name in self.replacers(section, "p_k") if name not in both]
