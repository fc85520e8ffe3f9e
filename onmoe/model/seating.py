"""Which members have a say in each of the pool's contexts, and their first weights."""

from collections.abc import Collection

from onmoe.core import layout, pool
from onmoe.core.gates.gaussian import MEAN
from onmoe.core.parts import Arrays
from onmoe.model.settings import Settings

# On a clock, costly members without a first weight seldom earn one, and so start asleep.
CHEAP, FIRST_NAP = 0.5, 4


def seat(
    settings: Settings, a: Arrays, parts: Collection[layout.Part], fresh: Collection[layout.Part]
) -> None:
    """Seat the fresh members. In a model that has learned, they must earn a weight."""
    seats = layout.seats_of(settings.head, bool(settings.memory))
    heard = {
        name: place
        for place, (name, part) in enumerate(seats)
        if part in parts and name not in settings.without
    }
    bases = ["trees"] * (settings.time is not None) + ["concept", "tracker"]
    base = a.pool["base"] = next(heard[name] for name in bases if name in heard)
    a.pool["long_term_base"] = heard.get("routed", base)
    for place in (place for place in heard.values() if seats[place][1] in fresh):
        member = seats[place][1]
        for context, weight in _first_weights(settings, member, a, place).items():
            a.pool["seated"][context] |= 1 << place
            a.pools[context, MEAN, place] = 0.0 if a.core["learned"] else weight
            a.pool_masks[context, place] = 1
            is_needed = context == pool.LONG_TERM or (context == pool.REGION_BACK and weight > 0)
            a.pool["sleepless"][context] |= (is_needed and settings.experts > 0) << place
        a.sparse_weights[place] = layout.for_head(
            getattr(member, "SPARSE_WEIGHT", 0), settings.head
        )
        a.routing["seats"] |= (getattr(member, "NEEDS", None) == "experts") << place
        a.sleepers["cost"][place] = cost = getattr(member, "COST", 0.0)
        if settings.time is not None and not hasattr(member, "CLOCK_WEIGHT") and cost > CHEAP:
            _start_asleep(a, place)


def _start_asleep(a: Arrays, place: int) -> None:
    a.pool["asleep"] |= 1 << place
    a.sleepers["left"][place] = a.sleepers["nap"][place] = FIRST_NAP
    a.pool_masks[:, place] = a.pool["sleepless"] >> place & 1


def _first_weights(
    settings: Settings, member: layout.Part, a: Arrays, place: int
) -> dict[int, float]:
    """A regressor's weights are for offsets from the base, so the base's own starts at zero."""

    def declared(name: str) -> float:
        return layout.for_head(getattr(member, name, 0.0), settings.head)

    is_base, is_long_term_base = place == a.pool["base"], place == a.pool["long_term_base"]
    is_classifier = settings.head == "classification"
    usual = declared("WEIGHT" if settings.time is None else "CLOCK_WEIGHT")
    usual = float(is_classifier) if is_base and not settings.memory else usual
    long_term = declared("LONG_TERM_WEIGHT")
    weights = {
        pool.NEXT: usual,
        pool.UNCHANGED: usual,
        pool.LATE: usual,
        pool.CONCEPT_BACK: declared("RETURN_WEIGHT") if settings.time is None else usual,
        pool.REGION_BACK: declared("REGION_WEIGHT") if settings.experts else usual,
    }
    if is_base or not getattr(member, "READS_ORDER", False):
        weights[pool.RECENT] = usual
    if is_long_term_base or hasattr(member, "LONG_TERM_WEIGHT"):
        weights[pool.LONG_TERM] = long_term or usual * is_base
    return weights
