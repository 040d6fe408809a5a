"""A closed interval, for the lower and upper limits in the planners' policies."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Bounds[T: (int, float)]:
    minimum: T
    maximum: T

    def clamp(self, value: T) -> T:
        """Return the value within the bounds that is nearest to value."""
        return min(max(value, self.minimum), self.maximum)
