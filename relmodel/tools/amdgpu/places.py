"""Instructions, as findings name them."""

from __future__ import annotations

from dataclasses import dataclass

from relmodel.base.source import Span
from relmodel.formats.gpu.gcn.assembly import Listing
from relmodel.program.litmus import Test


@dataclass(frozen=True)
class Place:
    span: Span
    text: str

    @classmethod
    def of(cls, listing: Listing, index: int) -> Place:
        return cls(listing.position(index), listing.statements[index].text)

    @classmethod
    def in_test(cls, test: Test, thread: int, instruction: int) -> Place:
        return cls(test.position(thread, instruction), test.threads[thread].code[instruction].text)
