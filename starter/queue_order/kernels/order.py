"""Admits the requests with the least work first, and lets those that have waited catch up.

The view has a triple for each waiting request, in stock's order: the tokens left to prefill,
the tokens cached, and the tokens that the engine has prefilled since the request arrived.

Return each position once, as plain ints. Every rank asks by itself, so the answer may depend on
nothing but the view.
"""

# A request counts as one token shorter for every so many that it has waited.
PATIENCE = 8


def order(view: tuple[tuple[int, int, int], ...]) -> list[int]:
    def urgency(position: int) -> int:
        left, _cached, waited = view[position]
        return left * PATIENCE - waited

    return sorted(range(len(view)), key=urgency)
